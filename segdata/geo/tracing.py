"""Moved."""

from segdata.geo.shapes import repaired  # noqa: F401
