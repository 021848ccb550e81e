"""The published figures that truly compare with a result."""

from typing import Any

from segdata.metrics.base import Metric
from segdata.metrics.groups import Result
from segdata.metrics.rows import Provenance


def published_beside(metric: Metric, provenance: Provenance, result: Result) -> list[dict[str, Any]]:
    """Each has `system` and `scores`. They are of the same data, whole, under the same protocol and definitions."""
    if not result["complete"] or metric.rereads_references():
        return []
    stated = {**result, **result["system"]}
    return [
        {"system": entry["system"], "scores": entry["scores"]}
        for entry in provenance.published
        if all(stated.get(key) == value for key, value in entry["when"].items())
        and _shot_counts(entry["scores"]) & _shot_counts(result)
    ]


def _shot_counts(scores: Result) -> set[str]:
    return set(scores.get("by_shots", ["0"]))
