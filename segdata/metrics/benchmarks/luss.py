"""`luss_eval`: the scores of ImageNet-S."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from segdata.common import tables
from segdata.common.tables import Bar, Chart, View, percent, whole
from segdata.errors import DataError, UsageError, listing
from segdata.files.entries import Entry, read_entry
from segdata.files.output import write_whole
from segdata.files.text import parse_json
from segdata.masks.classes import IGNORE, MAX_ID, PALETTE_READINGS, ClassRule, Runs
from segdata.masks.reading import Mask
from segdata.metrics.arithmetic import ratio
from segdata.metrics.base import Metric, Outcome
from segdata.metrics.benchmarks import luss_sums
from segdata.metrics.benchmarks.luss_matching import Matching, fit_matching, read_matching
from segdata.metrics.binary.metric import IGNORE_HELP
from segdata.metrics.classes.table import BAND_RATIO, Table, count_table, renumbered
from segdata.metrics.groups import Pair, Result, ScoreGroup
from segdata.metrics.rows import Finished, Row
from segdata.options import option

SUPERVISIONS = ("unsupervised", "distance_matching", "semi_supervised", "free")


@dataclass(frozen=True)
class LussOptions:
    num_classes: int | None = option(None, 'K, the classes besides "other"')
    match: Any = option(None, "fit, none, or a match.json (default: the submission's own)", counting=False)
    save_match: Any = option(None, "write the matching as match.json to this file", counting=False)
    supervision: str | None = option(
        None, "the protocol that the system followed", choices=SUPERVISIONS, counting=False
    )
    beta_squared: float = option(0.3, "the weight in F-beta (default: 0.3)", counting=False)
    mask_threshold: float = option(1.0, "the share of right pixels for mask accuracy (default: 1)", counting=False)
    palette: str | None = option(None, "how to read the predictions' palettes", choices=PALETTE_READINGS)
    reference_palette: str | None = option(None, "as --palette, for the references", choices=PALETTE_READINGS)
    ignore_index: int | None = option(None, IGNORE_HELP)
    eight_bit: bool = option(False, "confirm that 8-bit grey masks cut no id above 255", counting=False)


class LussScores(ScoreGroup):
    MASKS = "classes"
    TITLES: ClassVar[dict[str, str]] = {
        "miou": "mIoU",
        "boundary_miou": "b-mIoU",
        "image_accuracy": "Img-Acc",
        "f_beta": "F-beta",
        "mask_accuracy": "Mask accuracy",
        "miou_without_other": 'mIoU without "other"',
        "boundary_miou_without_other": 'b-mIoU without "other"',
    }
    CLASS_MEANS = tuple(key for key in TITLES if "miou" in key)

    def statistics(self, rows: Sequence[Row]) -> Any:
        from scipy.sparse import csr_array, hstack

        table, labels = _kept(rows), self.metric.options.num_classes + 1
        blocks = [
            csr_array((table.pixels[chosen].astype(float), (table.image[chosen], ids[chosen])), (len(rows), labels))
            for chosen, ids in luss_sums.class_terms(table, labels)
        ]
        return hstack([*blocks, csr_array(self._image_terms(table, len(rows)))], format="csr")

    def totals(self, rows: Sequence[Row]) -> np.ndarray:
        """The sums of `statistics`, without the matrix or the import of SciPy."""
        table = _kept(rows)
        return np.append(
            luss_sums.class_sums(table, self.metric.options.num_classes + 1),
            self._image_terms(table, len(rows)).sum(axis=0),
        )

    def scores(self, totals: np.ndarray, whole: np.ndarray) -> dict[str, np.ndarray]:
        found, f_beta, right, images = totals[:, -4:].T
        scores = {
            "image_accuracy": ratio(found, images),
            "f_beta": ratio(f_beta, images),
            "mask_accuracy": ratio(right, images),
        }
        blocks, sample = totals[:, :-4].reshape(len(totals), 2, 3, -1), whole[:-4].reshape(2, 3, -1)
        for at, key in enumerate(("miou", "boundary_miou")):
            shared, reference, predicted = blocks[:, at].swapaxes(0, 1)
            ious = luss_sums.iou(shared, reference, predicted)
            for name, first in ((key, 0), (f"{key}_without_other", 1)):
                # A class that the sample lacks scores 0. One that only a resample lacks is left out of the mean.
                kept = np.count_nonzero(reference[:, first:], axis=1)
                share = np.count_nonzero(sample[at, 1, first:]) / ious[:, first:].shape[1]
                scores[name] = ratio(ious[:, first:].sum(axis=1), kept, np.nan if share else 0) * share
        return scores

    def details(self, rows: Sequence[Row]) -> dict[str, Any]:
        table, labels = _kept(rows), self.metric.options.num_classes + 1
        per_class = luss_sums.iou(*luss_sums.class_sums(table, labels)[:3])
        return {"per_class_iou": per_class.tolist(), **luss_sums.scores_by_size(table, labels)}

    def units_per_class(self, sums: Any) -> float:
        labels = self.metric.options.num_classes + 1
        occurs = (sums[:, labels + 1 : 2 * labels] > 0).sum(axis=0)
        return occurs[occurs > 0].mean() if occurs.any() else np.inf

    @classmethod
    def views(cls, section: Result, result: Result) -> list[View]:
        ious, by_size = section["per_class_iou"], section["miou_by_size"]
        names = result.get("class_names") or ["other", *(f"class {index}" for index in range(1, len(ious)))]
        classes = [[whole(index), names[index], percent(iou)] for index, iou in enumerate(ious)]
        sizes = [
            [size.replace("_", "-"), percent(iou), percent(section["boundary_miou_by_size"][size])]
            for size, iou in by_size.items()
        ]
        return [
            tables.Table(["Size", "mIoU", "b-mIoU"], sizes, title="By object size"),
            tables.Table(["Id", "Class", "IoU"], classes, title="By class", ranking=ious),
            Chart(
                "mIoU by object size (%)",
                [Bar(s.replace("_", "-"), iou or 0, percent(iou)) for s, iou in by_size.items()],
            ),
            Chart("IoU by class (%)", [Bar(name, iou, percent(iou)) for name, iou in zip(names, ious, strict=True)]),
        ]

    def _image_terms(self, table: Table, images: int) -> np.ndarray:
        return luss_sums.image_terms(
            table, images, self.metric.options.beta_squared, self.metric.options.mask_threshold
        )


class LussMetric(Metric):
    NAME = "luss_eval"
    OPTIONS = LussOptions
    MASKS = "classes"
    SCORES = (LussScores,)
    IMAGE_SCORE = "mIoU"
    CONFIGS: ClassVar[dict[str, dict[str, Any]]] = {f"s{count}": {"num_classes": count} for count in (50, 300, 919)}

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        given = self.options
        self._classes = given.num_classes or 0
        if given.num_classes is not None and not 0 < given.num_classes < IGNORE:
            raise UsageError(f"num_classes must be from 1 to {IGNORE - 1}, as {IGNORE} marks ignored pixels.")
        if not (0 <= given.beta_squared < np.inf and 0 <= given.mask_threshold <= 1):
            raise UsageError("beta_squared must be 0 or more, and mask_threshold from 0 to 1.")
        self._prediction_rule = ClassRule(self._classes, given.palette, None, given.eight_bit)
        self._reference_rule = ClassRule(
            self._classes, given.reference_palette, given.ignore_index, given.eight_bit, "reference_"
        )
        self._matching = (
            None if given.match in (None, "none", "fit") else read_matching(given.match, self._classes or IGNORE - 1)
        )
        if given.save_match is not None and given.match in (None, "none"):
            raise UsageError('There is no matching to save. Give `match` as "fit".')
        # Clusters of one class have no boundary between them, so they are joined before the bands are made.
        self._merges = self._matching.merges() if self._matching else {}
        self._joined = np.arange(MAX_ID + 1 if self._merges else 0)
        self._joined[list(self._merges)] = list(self._merges.values())

    @classmethod
    def options_beside(cls, files: list[Entry], given: Mapping[str, Any]) -> tuple[dict[str, Any], list[Entry]]:
        known = [entry for entry in files if entry.name.lower() in ("match.json", "method.txt")]
        matches = [entry for entry in known if entry.suffix == ".json"]
        if "match" in given or not matches:
            return {}, known
        if len(matches) > 1:
            raise DataError(f"There are several matchings. Choose one with --match:{listing(e.path for e in matches)}")
        data = read_entry(matches[0])
        return {"match": Matching(f"the submission's {matches[0].name}", parse_json(data, matches[0].path))}, known

    def counting_options(self) -> dict[str, Any]:
        return super().counting_options() | {"match": self._merges}

    def scoring_options(self) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in ("num_classes", "beta_squared", "mask_threshold")}

    def definitions(self) -> dict[str, Any]:
        return {"band": BAND_RATIO, **self.scoring_options()}

    def read_reference(self, mask: Mask) -> Runs:
        if not self._classes:
            raise UsageError(
                "luss_eval needs the number of classes: give `num_classes`, or load it as s50, s300 or s919."
            )
        return self._reference_rule.read_reference(mask)

    def read_prediction(self, mask: Mask, reference: Runs) -> Runs:
        runs = self._prediction_rule.read(mask)
        return runs.relabelled(self._joined[runs.labels]) if self._merges else runs

    def count(self, pair: Pair) -> Row:
        prediction, reference = pair.prediction, pair.reference
        return Row(count_table(prediction, reference), reference.digest(), prediction.mark, reference.mark)

    def finish(self, rows: list[Row]) -> Finished:
        self._prediction_rule.check_marks(((row.name, row.prediction_encoding) for row in rows), "predictions")
        self._reference_rule.check_marks(((row.name, row.reference_encoding) for row in rows), "references")
        table, matching, extra = Table.of([row.counts for row in rows]), self._matching, {}
        if self.options.match == "fit":
            matching, extra["match_total"] = fit_matching(table, self._classes)
        self._check_ids(table, rows, matching)
        system = {"match": matching.source if matching else "none", "supervision": self.options.supervision}
        if matching is None:
            return Finished(rows, system)
        if self.options.save_match is not None:
            write_whole(self.options.save_match, matching.dumps())
        new_ids = matching.new_ids(self._classes)
        matched = [replace(row, counts=renumbered(row.counts, new_ids), held={"new_ids": new_ids}) for row in rows]
        return Finished(matched, system, {**extra, "match": matching.as_dict()})

    def image_scores(self, rows: Sequence[Row]) -> np.ndarray:
        return luss_sums.image_miou(_kept(rows), len(rows))

    def is_blank(self, row: Row) -> bool:
        return not _kept([row]).reference.any()

    def outcomes(self, pair: Pair, row: Row) -> np.ndarray:
        guess, truth = pair.prediction.dense(), pair.reference.dense()
        if "new_ids" in row.held:
            guess = row.held["new_ids"][guess]
        cases = {
            Outcome.IGNORED: truth == IGNORE,
            Outcome.BACKGROUND: (truth == 0) & (guess == 0),
            Outcome.TRUE_POSITIVE: truth == guess,
            Outcome.FALSE_NEGATIVE: guess == 0,
            Outcome.FALSE_POSITIVE: truth == 0,
        }
        return np.select(list(cases.values()), list(cases), Outcome.WRONG_CLASS)

    def _check_ids(self, table: Table, rows: list[Row], matching: Matching | None) -> None:
        allowed = np.zeros(MAX_ID + 1, bool)
        allowed[list(matching.classes) if matching else slice(self._classes + 1)] = True
        copied_ignore = (table.reference == IGNORE) & np.isin(
            table.prediction, [IGNORE, self.options.ignore_index or 0]
        )
        wrong = table.where(~allowed[table.prediction] & ~copied_ignore)
        if cases := dict(zip(wrong.image.tolist(), wrong.prediction.tolist(), strict=True)):
            limit = f"that the matching ({matching.source}) lacks" if matching else f"above {self._classes}"
            raise DataError(
                f'Some predictions hold an id {limit}. Check the config or, for clusters, give `match` as "fit":'
                + listing(sorted(f"{rows[image].name} holds {id_}" for image, id_ in cases.items()))
            )


def _kept(rows: Sequence[Row]) -> Table:
    table = Table.of([row.counts for row in rows])
    return table.where(table.reference != IGNORE)
