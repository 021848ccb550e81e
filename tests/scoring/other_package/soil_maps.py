"""Another package's dataset, group of scores and metric. It imports nothing of segdata's but `segdata.extend`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from segdata.extend import (
    Bar,
    BinaryMetric,
    Builder,
    Chart,
    ClassRule,
    Config,
    Labels,
    PairConverter,
    Plan,
    ScoreGroup,
    Scoring,
    Table,
    by_id,
    option,
    pair,
    percent,
    ratio,
    whole,
)

# From the finest grain to the coarsest. There is no background, and white is not surveyed.
SOILS = Labels(
    names=["clay", "silt", "loam", "sand", "gravel"],
    values=[(0, 0, 0), (200, 30, 40), (20, 160, 90), (250, 220, 10), (90, 90, 255)],
    ignored=[(255, 255, 255)],
)


class SoilMaps(Builder):
    NAME = "soil_maps"
    LICENSE = "CC0"

    @classmethod
    def locate(cls, job):
        return job.sources.files

    @classmethod
    def plan(cls, job, found):
        samples = {}
        for split in ("train", "test"):
            photos = by_id([file for file in found if file.folders[-2:] == [split, "photo"]], job.report)
            maps = by_id([file for file in found if file.folders[-2:] == [split, "map"]], job.report)
            samples[split] = pair(photos | maps, photos, maps, job.report)
        rule = ClassRule(SOILS)
        return Plan(
            Config(name="default", recipe="1", scoring=Scoring("semantic_eval")), samples, PairConverter(rule), rule
        )

    @classmethod
    def card(cls):
        return "---\nlicense: cc0-1.0\n---\n# Soil maps\n"


@dataclass(frozen=True)
class NearOptions:
    grades: int = option(1, "how many grades a pixel may be off by")


class Near(ScoreGroup):
    """The share of pixels whose class is nearly right."""

    NAME = "near"
    MASKS = "classes"
    OPTIONS = NearOptions
    TITLES: ClassVar = {"near_accuracy": "Nearly right"}

    def count(self, pair):
        prediction, reference = self.metric.classes(pair)
        scored = reference >= 0
        return [np.count_nonzero(scored & (abs(prediction - reference) <= self.options.grades)), scored.sum()]

    def scores(self, totals, whole):
        return {"near_accuracy": ratio(totals[:, 0], totals[:, 1])}

    def details(self, rows):
        near, scored = self.totals(rows)
        return {"far_pixels": int(scored - near)}

    @classmethod
    def views(cls, section, result):
        share = section["near_accuracy"]
        return [
            Table(["Pixels"], [[whole(section["far_pixels"])]], title="Far from their grade"),
            Chart("Near their grade", [Bar("all", share, percent(share))]),
        ]


class Specificity(ScoreGroup):
    MASKS = "binary"
    TITLES: ClassVar = {"specificity": "Specificity"}

    def statistics(self, rows):
        return np.array([row.counts for row in rows], float)

    def scores(self, totals, whole):
        _, false_positives, _, true_negatives = totals.T
        return {"specificity": ratio(true_negatives, true_negatives + false_positives)}


class ScreeningMetric(BinaryMetric):
    """How much of the background is left alone."""

    NAME = "screening_eval"
    SCORES = (Specificity,)
