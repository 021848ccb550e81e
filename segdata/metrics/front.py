"""Opens the metric scripts that segdata 0.1 stored under ./segdata/, which import the adapter from here."""

from segdata.scoring.adapter import CountingMetric

__all__ = ["CountingMetric"]
