"""Scoring logits, beside torch's `interpolate` and `argmax` with a bincount, on the same cores."""

from functools import partial

import evaluate
import numpy as np
import torch
from torch.nn.functional import interpolate

import segdata
from benchmarks.harness import CORES, Bench

CLASSES, SIZE = 150, (512, 512)


def run(bench: Bench) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(CORES)
    count = bench.pick(2, 16)
    noise = torch.randn(min(count, 8), CLASSES, 128, 128)
    # Like a trained model's: broad regions with fine detail. Noise, like an untrained one's, leaves no class to skip.
    smooth = interpolate(3 * torch.randn(len(noise), CLASSES, 8, 8), (128, 128), mode="bicubic") + noise / 10
    references = interpolate(smooth.argmax(1, keepdim=True).byte(), SIZE)[:, 0].roll(8, -1).numpy()
    metric = evaluate.load(segdata.metric_path("semantic_eval"), num_classes=CLASSES)

    for name, logits in (("smooth", smooth), ("smooth, bfloat16", smooth.bfloat16()), ("noise", noise)):
        batch = [logits[number % len(logits)] for number in range(count)]
        truths = [references[number % len(logits)] for number in range(count)]
        ours = partial(metric.compute, logits=batch, references=truths)
        timings = bench.agreeing(ours, partial(_recipe, batch, truths), 1e-4)
        task = f"semantic_eval, {CLASSES}x128x128 logits at 512x512, {name}"
        bench.report(task, count, *timings, "interpolate, argmax and bincount", at_least=20)


def _recipe(batch: list[torch.Tensor], references: list[np.ndarray]) -> dict[str, float]:
    confusion = np.zeros(CLASSES**2, np.int64)
    for logits, reference in zip(batch, references, strict=True):
        prediction = interpolate(logits[None].float(), SIZE, mode="bilinear", align_corners=False).argmax(1).numpy()
        confusion += np.bincount(CLASSES * reference.ravel().astype(int) + prediction.ravel(), minlength=CLASSES**2)
    confusion = confusion.reshape(CLASSES, CLASSES)
    true_positives = confusion.diagonal()
    unions = confusion.sum(0) + confusion.sum(1) - true_positives
    return {
        "miou": np.mean(true_positives[unions > 0] / unions[unions > 0]),
        "pixel_accuracy": true_positives.sum() / confusion.sum(),
    }
