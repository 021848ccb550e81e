"""Models that need no weights: a floor for real ones, and a way to try a pipeline."""

from segdata.builders.darkness_filter import darkness_filter

__all__ = ["darkness_filter"]
