"""Folders, archives and single files as one list of entries, read in place."""

import os
import stat
import tempfile
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from segdata.common.digests import set_digest, stable_int
from segdata.common.limits import MAX_ARCHIVE_DEPTH
from segdata.errors import DataError, UsageError
from segdata.files import archives
from segdata.files.entries import Entry
from segdata.options import as_list

# A folder that holds this file is segdata's own (the store, or a link to it), and is never a source.
OWN_FOLDER_MARK = ".segdata"
_CLUTTER = {".ds_store", "__macosx", "thumbs.db", "desktop.ini", ".git", ".ipynb_checkpoints", ".cache"}

Skip = Callable[[str], bool]


class Sources:
    """The files under some paths. Use it in a `with`, for entries may lie in its scratch folder."""

    def __init__(self, paths: Any, scratch: Path | None = None) -> None:
        if not all(isinstance(path, str | os.PathLike) for path in as_list(paths)):
            raise UsageError("Give paths of folders or files. To score arrays, use evaluate.load.")
        self.paths = [os.path.abspath(os.path.expanduser(path)) for path in as_list(paths)]
        for path in self.paths:
            if not os.path.exists(path):
                raise UsageError(f"{path} does not exist. Check the path.")
        self._scratch_parent = scratch
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        # The archives that were opened, by path, each without any outer compression.
        self.archives: dict[str, Entry] = {}
        self._stamps: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()

    @cached_property
    def files(self) -> list[Entry]:
        return self.scan()

    def scan(self, skip: Skip | None = None, paths: Iterable[str | Path] | None = None) -> list[Entry]:
        """Every file, sorted by path, under the sources or else under `paths` (downloads, say).

        `skip` is asked about the name of each file, folder and archive, and prunes it.
        """

        def unwanted(name: str) -> bool:
            return name.startswith("._") or name.lower() in _CLUTTER or (skip is not None and skip(name))

        found: dict[str, Entry] = {}
        for path in self.paths if paths is None else map(os.path.abspath, paths):
            for entry in _walk(path, unwanted, ()) if os.path.isdir(path) else [_on_disk(path)]:
                found.update((inner.path, inner) for inner in self._expand(entry, unwanted, 0))
        self._stamps.append(sum(stable_int(ascii(e.path), e.size, e.stamp) for e in found.values()))
        return [found[path] for path in sorted(found)]

    def stamp(self) -> str:
        """Changes when any file that has been scanned does."""
        return set_digest(self._stamps)

    def require_recognised(self, recognised: Iterable[Entry], wanted: str) -> None:
        """Refuse a source that holds none of these entries. `wanted` describes the layouts."""
        idle = {shown_path(path).rstrip("/") + "/" for path in self.paths}
        for entry in recognised:
            idle = {root for root in idle if not f"{entry.path}/".startswith(root)}
            if not idle:
                return
        if idle:
            raise DataError(f"Nothing was recognised in {min(idle)[:-1]}. {wanted}")

    def scratch_file(self) -> Path:
        """A new path that is deleted at the end of the `with`."""
        if self._scratch is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="segdata-", dir=self._scratch_parent)
        return Path(self._scratch.name, uuid.uuid4().hex)

    def _expand(self, entry: Entry, unwanted: Skip, depth: int) -> Iterator[Entry]:
        if not archives.is_archive(entry.path):
            yield entry
            return
        if depth == MAX_ARCHIVE_DEPTH:
            raise DataError(f"{entry.path} lies past the limit of {MAX_ARCHIVE_DEPTH} archives within archives.")
        if entry.path not in self.archives:
            seekable = archives.is_seekable(entry)
            self.archives[entry.path] = entry if seekable else archives.spool(entry, self.scratch_file())
        entry = self.archives[entry.path]
        for member in archives.members(entry):
            if not any(map(unwanted, member.path[len(entry.path) + 1 :].split("/"))):
                yield from self._expand(member, unwanted, depth + 1)


def shown_path(path: str) -> str:
    """As `Entry.path` writes it: forward slashes, and accents composed (macOS takes them apart)."""
    return unicodedata.normalize("NFC", path.replace(os.sep, "/"))


def read_file(path: Any) -> bytes:
    """A single file that the user named."""
    if not Path(path).expanduser().is_file():
        raise UsageError(f"{path} is not a file. Check the path.")
    return Path(path).expanduser().read_bytes()


def _on_disk(path: str) -> Entry:
    try:
        status = os.stat(path)
    except OSError:  # a broken link, say: reading it will name the cause
        return Entry(shown_path(path), 0, 0, path)
    if not stat.S_ISREG(status.st_mode):
        return Entry(shown_path(path), 0, 0, os.devnull)
    # The change time catches an edit that keeps the size and puts the old modification time back.
    return Entry(shown_path(path), status.st_size, status.st_mtime_ns + status.st_ctime_ns, path)


def _walk(folder: str, unwanted: Skip, above: tuple[str, ...]) -> Iterator[Entry]:
    real = os.path.realpath(folder)
    if real in above or (above and os.path.exists(os.path.join(folder, OWN_FOLDER_MARK))):
        return
    try:
        with os.scandir(folder) as listing:
            children = [child for child in listing if not unwanted(child.name)]
    except OSError as error:
        raise DataError(f"{folder} cannot be listed ({error.strerror}). Check its permissions.") from None
    for child in children:
        if child.is_dir():
            yield from _walk(child.path, unwanted, (*above, real))
        else:
            yield _on_disk(child.path)
