"""LCSD: 102 well-lit and 41 dark photos of cracks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segdata.builders.crack_drawing import draw_crack, jpeg_bytes
from segdata.builders.cracknex import LAYOUTS, PROTOCOLS, CrackFiles, export_files, paired_splits, recognise
from segdata.builders.darkness_filter import darkness_filter
from segdata.masks.binary import BinaryRule
from segdata.masks.labels import Labels
from segdata.masks.png import encode_png
from segdata.options import option
from segdata.preparing.builder import Builder
from segdata.preparing.plan import Config, Job, Plan, RowFacts, StandIn
from segdata.preparing.samples import PairConverter
from segdata.store.manifest import Scoring

REPO = "Chrisathy/LCSD"
ROWS = {"train": 102, "test": 41}
# Counted in a third party's copy, so a difference is only a warning.
CRACK_PIXELS = {"train": 498_649, "test": 229_211}
PUBLISHED = [
    {
        "system": f"CrackNex, {backbone}",
        "when": {"split": "test", "protocol": "official"},
        "scores": {"by_shots": {"1": {"fb_iou": one_shot}, "5": {"fb_iou": five_shot}}},
    }
    for backbone, one_shot, five_shot in (("ResNet-50", 0.6385, 0.6517), ("ResNet-101", 0.6610, 0.6882))
]


@dataclass(frozen=True)
class Options:
    threshold: float | None = option(None, "cut soft masks at this fraction of full scale")


class Lcsd(Builder):
    NAME = "lcsd"
    LICENSE = "Apache-2.0"
    REDISTRIBUTABLE = True
    OPTIONS = Options

    @classmethod
    def locate(cls, job: Job) -> CrackFiles:
        files = recognise(job.sources.files)
        job.sources.require_recognised(files.entries, LAYOUTS)
        if files.photos and files.masks and (files.lists or None not in files.photos):
            return files
        published = recognise(job.fetch_hub(REPO, ["train/*", "val/*", "train.txt", "val.txt"]))
        return CrackFiles(
            files.photos or published.photos, files.masks or published.masks, files.lists or published.lists
        )

    @classmethod
    def plan(cls, job: Job, found: CrackFiles) -> Plan:
        threshold = job.options.threshold
        rule = BinaryRule(threshold)
        scoring = Scoring("cracknex_eval", protocols=PROTOCOLS, published=[] if threshold else PUBLISHED)
        config = Config(
            name="default",
            recipe=f"1,threshold={threshold}" if threshold else "1",
            scoring=scoring,
            labels=Labels.binary("crack"),
            expected=ROWS,
        )

        def compare_crack_pixels(rows: list[RowFacts]) -> None:
            for split, known in CRACK_PIXELS.items():
                pixels = [row.class_pixels[1] for row in rows if row.split == split]
                if len(pixels) == ROWS[split] and sum(pixels) != known and not job.own_data:
                    message = f"has {sum(pixels):,} crack pixels, and the one copy counted so far has {known:,}."
                    job.report.warning("crack pixels", split, message)

        return Plan(
            config,
            dict(paired_splits(found, job.report)),
            PairConverter(rule),
            rule,
            check=compare_crack_pixels,
        )

    export = staticmethod(export_files)

    @classmethod
    def standin(cls, folder: Path) -> StandIn:
        files = {}
        for number in range(40):
            split, id_ = "train" if number < 16 else "val", f"crack_{number:02}"
            photo, mask = draw_crack(number, brightness=140 if split == "train" else 14)
            files[f"source/{split}/image/{id_}.jpg"] = jpeg_bytes(photo)
            files[f"source/{split}/mask/{id_}.png"] = encode_png(mask * np.uint8(255))
            if split == "val":
                files[f"predictions/{id_}.png"] = encode_png(darkness_filter(photo) * np.uint8(255))
        return StandIn.write(folder, files)
