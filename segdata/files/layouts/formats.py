"""What a file's ending says: a picture, vector labels, or a sidecar that describes another file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from segdata.files.entries import Entry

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
_SIDECAR_ENDINGS = (
    *(".tfw", ".tifw", ".tiffw", ".pgw", ".pngw", ".jgw", ".jpgw", ".jpegw", ".j2w", ".bpw", ".gfw", ".wld"),
    *(".aux.xml", ".prj", ".msk", ".ovr", ".shx", ".dbf", ".cpg", ".qix", ".sbn", ".sbx"),
)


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


def with_sidecars(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, with each sidecar moved into the `sidecars` of the files that it describes.

    The sidecars of a.tif are named like a.tfw or like a.tif.aux.xml. One that describes nothing stays in the list.
    """
    files = list(entries)
    by_owner = defaultdict(list)
    for entry in files:
        path = entry.path.lower()
        if path.endswith(_SIDECAR_ENDINGS):
            ending = next(ending for ending in _SIDECAR_ENDINGS if path.endswith(ending))
            by_owner[path.removesuffix(ending)].append(entry)
    if not by_owner:
        return files
    sidecar_paths = {sidecar.path for group in by_owner.values() for sidecar in group}
    attached = set()
    for place, entry in enumerate(files):
        path = entry.path.lower()
        sidecars = by_owner.get(path, []) + by_owner.get(path.removesuffix(entry.suffix), [])
        if sidecars and entry.path not in sidecar_paths and (entry.suffix == ".shp" or is_mask_file(entry.suffix)):
            files[place] = replace(entry, sidecars=tuple(dict.fromkeys(sidecars)))
            attached.update(sidecar.path for sidecar in sidecars)
    return [entry for entry in files if entry.path not in attached]
