"""Anyone's photos or GeoTIFFs with masks, in the layout that they already have."""

from segdata.builders.folder.builder import Folder

__all__ = ["Folder"]
