"""What a file's ending says: whether it is a picture, an array or vector labels."""

from functools import cache

VECTOR_SUFFIXES = (".geojson", ".json", ".geojsonl", ".geojsons", ".gpkg", ".fgb", ".shp")
# Pictures that Pillow does not read, unless a plugin has been registered. They are named, and never ignored.
OTHER_PICTURE_SUFFIXES = (
    *(".heic", ".heif", ".avif", ".jxl", ".jxr", ".jp2", ".exr", ".hdr", ".svg", ".xcf", ".eps"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
    *(".dcm", ".nii", ".nrrd", ".mha", ".svs", ".ndpi", ".czi", ".ecw", ".sid", ".img"),
)
# Loading all of Pillow's plugins takes longer than a small command does, so the usual endings are known without it.
_USUAL_PICTURES = frozenset([".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp"])
_USUAL_OTHERS = frozenset(["", ".txt", ".csv", ".md", ".xml", ".npy", ".yaml", *VECTOR_SUFFIXES])
# Pillow only identifies these, or runs another program on them, or they are icons.
_NOT_PICTURES = frozenset(["BUFR", "GRIB", "HDF5", "MPEG", "WMF", "EPS", "IPTC", "ICO", "ICNS", "CUR"])


@cache
def pillow_formats() -> dict[str, str]:
    """The name of Pillow's format for each ending that the installed Pillow reads as a picture."""
    from PIL import Image

    registered = Image.registered_extensions()
    return {suffix: name for suffix, name in registered.items() if name in Image.OPEN and name not in _NOT_PICTURES}


def is_picture(suffix: str) -> bool:
    """Whether files with this ending (in lower case, with its dot) are pictures that can be read."""
    return suffix in _USUAL_PICTURES or (suffix not in _USUAL_OTHERS and suffix in pillow_formats())


def is_mask_file(suffix: str) -> bool:
    """Whether files with this ending can hold a mask: a picture or a NumPy array."""
    return suffix == ".npy" or is_picture(suffix)
