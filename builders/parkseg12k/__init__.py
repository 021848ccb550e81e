"""ParkSeg12k, and anyone's own four-band tiles of parking lots."""

from segdata.builders.parkseg12k.builder import Parkseg12k

__all__ = ["Parkseg12k"]
