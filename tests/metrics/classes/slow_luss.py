"""The ImageNet-S scores, written for clarity alone, as an oracle."""

import math

import numpy as np

SIZES = {"small": (0, 5), "medium_small": (5, 25), "medium_large": (25, 50), "large": (50, 100)}


def band(mask):
    height, width = mask.shape
    d = max(1, round(0.03 * math.sqrt(height**2 + width**2)))
    padded = np.pad(mask.astype(int), d, constant_values=-1)
    squares = np.lib.stride_tricks.sliding_window_view(padded, (2 * d + 1, 2 * d + 1))
    return (squares != mask[..., None, None]).any(axis=(2, 3))


def class_ious(pairs, classes, boundary):
    """Each class's IoU and reference pixels, over (prediction, reference, which pixels count)."""
    shared, union, present = np.zeros((3, classes + 1))
    for prediction, reference, counted in pairs:
        in_prediction, in_reference = (counted & band(m) if boundary else counted for m in (prediction, reference))
        for label in range(classes + 1):
            guess, truth = in_prediction & (prediction == label), in_reference & (reference == label)
            shared[label] += (guess & truth).sum()
            union[label] += (guess | truth).sum()
            present[label] += truth.sum()
    return shared / np.maximum(union, 1), present


def slow_scores(predictions, references, classes, beta_squared=0.3, mask_threshold=1.0):
    pairs = [(guess, truth, truth != 1000) for guess, truth in zip(predictions, references, strict=True)]
    scores = {}
    for key, boundary in (("miou", False), ("boundary_miou", True)):
        ious, _ = class_ious(pairs, classes, boundary)
        scores |= {key: ious.mean(), f"{key}_without_other": ious[1:].mean(), f"{key}_by_size": {}}
        for size, (above, up_to) in SIZES.items():
            in_bin = []
            for guess, truth, kept in pairs:
                labels = [
                    c
                    for c in range(1, classes + 1)
                    if above * kept.sum() < 100 * (truth == c).sum() <= up_to * kept.sum()
                ]
                if labels:
                    in_bin.append((guess, truth, np.isin(truth, [0, *labels])))
            ious, present = class_ious(in_bin, classes, boundary)
            scores[f"{key}_by_size"][size] = ious[present > 0].mean() if present.any() else None
    scores["per_class_iou"] = class_ious(pairs, classes, False)[0].tolist()
    found, f_betas, right = [], [], []
    for guess, truth in ((guess[kept], truth[kept]) for guess, truth, kept in pairs):
        found.append(bool((guess > 0).any()) and np.bincount(guess[guess > 0]).argmax() in truth)
        overlap = ((guess > 0) & (truth > 0)).sum()
        precision, recall = overlap / max((guess > 0).sum(), 1), overlap / max((truth > 0).sum(), 1)
        f_betas.append((1 + beta_squared) * precision * recall / (beta_squared * precision + recall) if overlap else 0)
        right.append(truth.size == 0 or (guess == truth).mean() >= mask_threshold)
    return scores | {
        "image_accuracy": np.mean(found),
        "f_beta": np.mean(f_betas),
        "mask_accuracy": np.mean(right),
    }
