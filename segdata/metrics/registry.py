"""The metrics by name."""

from pkgutil import resolve_name

from segdata.errors import require_choice
from segdata.metrics.base import Metric

METRICS = {
    "cracknex_eval": "segdata.metrics.benchmarks.cracknex:CrackMetric",
    "luss_eval": "segdata.metrics.benchmarks.luss:LussMetric",
    "parkseg12k_eval": "segdata.metrics.benchmarks.parkseg12k:ParkingMetric",
}


def find_metric(name: str) -> type[Metric]:
    require_choice("metric", name, METRICS)
    return resolve_name(METRICS[name])
