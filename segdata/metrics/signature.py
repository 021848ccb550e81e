"""One line that says what was measured. Scores compare when their signatures agree."""

from collections.abc import Sequence

from segdata.common.digests import set_digest
from segdata.metrics.base import Metric
from segdata.metrics.rows import Origin, Row

UNKNOWN = "unknown"


def sign(metric: Metric, origin: Origin, rows: Sequence[Row], complete: bool | None) -> str:
    images = {place if row.id is None else row.id: row.reference for place, row in enumerate(rows)}
    episodes = [row.episode.digest for row in rows if row.episode]
    config = "" if origin.config in (None, "default") else f"/{origin.config}"
    fields = {
        "metric": metric.NAME,
        "version": metric.VERSION,
        "definitions": ",".join(f"{key}={value}" for key, value in metric.definitions().items()),
        "references": set_digest(images.values()),
        "dataset": origin.dataset and origin.dataset + config,
        "split": origin.split,
        "recipe": origin.recipe,
        "episodes": f"{origin.protocol},{set_digest(episodes)}" if episodes else origin.dataset and "none",
        "coverage": None if complete is None else "complete" if complete else "incomplete",
    }
    return "|".join(f"{key}:{UNKNOWN if value is None else value}" for key, value in fields.items())


def conflicts(first: str, second: str) -> list[str]:
    """The fields that both signatures know, and that differ."""
    one, other = (dict(field.split(":", 1) for field in line.split("|")) for line in (first, second))
    return [
        f"{key}: {one[key]} against {other[key]}"
        for key in one
        if key in other and one[key] != other[key] and UNKNOWN not in (one[key], other[key])
    ]
