"""A few-shot experiment on LCSD that needs no weights: python few_shot_lcsd.py [FOLDER_OR_ZIP]"""

import sys
from importlib.util import find_spec

import evaluate
import numpy as np

import segdata
from segdata.baselines import darkness_filter


def main(source: list[str]) -> None:
    segdata.prepare("lcsd", source=source)
    metric = evaluate.load(segdata.metric_path("cracknex_eval"))
    episodes = segdata.EpisodeSampler("lcsd", shots=[1, 5], num_seeds=5)
    if find_spec("torch"):
        from torch.utils.data import DataLoader

        episodes = DataLoader(episodes, batch_size=None, num_workers=2)
    for episode in episodes:
        # Your model goes here. This one fits a darkness threshold on the supports.
        guess = darkness_filter(np.asarray(episode.query.image), episode.supports)
        metric.add(prediction=guess, episode=episode)
    result = metric.compute(intervals=True)

    print("shots  mIoU  (SD)   95% interval   FB-IoU (SD)")
    for shots, scores in result["by_shots"].items():
        low, high = scores["intervals"]["miou"]
        miou, fb_iou = (f"{100 * scores[key]:.2f} ({100 * scores['std'][key]:.2f})" for key in ("miou", "fb_iou"))
        print(f"{shots:>5}  {miou}  [{100 * low:.2f}, {100 * high:.2f}]  {fb_iou}")
    print(result["signature"])


if __name__ == "__main__":
    main(sys.argv[1:])
