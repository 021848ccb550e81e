"""Metrics by name, through the entry-point group `segdata.metrics`."""

from segdata.common.plugins import METRICS
from segdata.metrics.base import Metric
from segdata.metrics.groups import Result, ScoreGroup
from segdata.metrics.plugins import load_plugin


def find_metric(name: str) -> type[Metric]:
    return load_plugin(METRICS, "metric", name)


def groups_of(result: Result) -> list[type[ScoreGroup]]:
    """The groups of scores that a result holds."""
    metric = find_metric(result["metric"])
    return [*metric.SCORES, *metric.further_groups(result.get("score_groups"))]


def titles_of(result: Result) -> dict[str, str]:
    """The title of each score that a result holds, by its key. The first is the primary one."""
    return {key: title for group in groups_of(result) for key, title in group.TITLES.items()}
