"""Score unsupervised output on ImageNet-S: python unsupervised_imagenet_s.py DATASET [CLUSTERS]

DATASET is a prepared one with photos, such as imagenet_s.
"""

import sys

import numpy as np

import segdata


def cluster(photo: np.ndarray, clusters: int) -> np.ndarray:
    """Your model goes here. This one cuts out what differs from the border, and numbers it by its colour."""
    border = np.median(np.concatenate([photo[0], photo[-1], photo[:, 0], photo[:, -1]]), axis=0)
    thing = np.linalg.norm(photo - border, axis=2) > 40
    red, green, blue = photo[thing].mean(axis=0) // 64 if thing.any() else (0, 0, 0)
    return thing * (1 + int(16 * red + 4 * green + blue) % clusters)


def main(dataset: str, clusters: str = "50") -> None:
    for row in segdata.load(dataset, split="validation", streaming=True):
        ids = cluster(np.asarray(row["image"]), int(clusters))
        segdata.save_prediction(ids, f"predictions/{row['wnid']}/{row['id']}.png")
    result = segdata.score(
        "predictions",
        dataset,
        match="fit",
        save_match="match.json",
        supervision="unsupervised",
        format="markdown",
    )
    print(result["table"])


if __name__ == "__main__":
    main(*sys.argv[1:])
