"""The tables and charts that the scores of classes share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from segdata.common.tables import Bar, Chart, Table, View, percent, whole
from segdata.metrics.classes.pair_counts import Confusion
from segdata.metrics.groups import Result

MOST_CONFUSIONS = 20


def commonest_confusions(confusion: Confusion, classes: int) -> list[dict[str, Any]]:
    """For a result, from the scored pixels by class. A predicted class from `classes` up stands for none."""
    held = np.bincount(confusion.reference, confusion.pixels, classes)
    wrong = confusion.where((confusion.reference != confusion.prediction) & (confusion.prediction < classes))
    largest = wrong.where(np.argsort(-wrong.pixels, kind="stable")[:MOST_CONFUSIONS])
    return [
        {"reference": reference, "prediction": prediction, "pixels": pixels, "share": float(pixels / held[reference])}
        for reference, prediction, pixels in np.column_stack(largest).tolist()
    ]


def class_views(names: Sequence[str], columns: Mapping[str, Sequence[float | None]], result: Result) -> list[View]:
    """A table of `columns` by class, ranked by the first, its chart, and the result's commonest confusions."""
    title, ranking = next(iter(columns.items()))
    rows = [
        [whole(index), name, *(percent(values[index]) for values in columns.values())]
        for index, name in enumerate(names)
    ]
    bars = [Bar(name, value, percent(value)) for name, value in zip(names, ranking, strict=True) if value is not None]
    bars.sort(key=lambda bar: bar.value or 0, reverse=True)
    views: list[View] = [
        Table(["Id", "Class", *columns], rows, title="By class", ranking=ranking),
        Chart(f"{title} by class (%)", bars),
    ]
    confusions = [
        [names[cell["reference"]], names[cell["prediction"]], whole(cell["pixels"]), percent(cell["share"])]
        for cell in result.get("confusions", [])
    ]
    if confusions:
        header = ["Class", "Predicted as", "Pixels", "Share of the class (%)"]
        views.append(Table(header, confusions, title="Commonest confusions", report_only=True))
    return views


def class_names(result: Result, classes: int) -> Sequence[str]:
    return result.get("class_names") or [f"class {index}" for index in range(classes)]
