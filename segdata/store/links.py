"""The small folders under ./segdata/ through which stock `load_dataset` and `evaluate.load` find things."""

import glob
import json
import os
from pathlib import Path

from segdata.errors import DataError
from segdata.files.output import write_whole
from segdata.files.tree import OWN_FOLDER_MARK
from segdata.store.paths import CARD, DATA, dataset_folder, home

_NOTE = "Made by segdata, and safe to delete. `segdata link` makes it again.\n"


def link_dataset(name: str) -> Path:
    folder, stored = _claim(name), dataset_folder(name)
    try:
        for part in (CARD, DATA):
            if not (folder / part).is_symlink() or (folder / part).readlink() != stored / part:
                if part == DATA and (folder / part).exists() and not (folder / part).is_symlink():
                    raise DataError(f"{folder / part} is not a link of segdata's. Move it, and run `segdata link`.")
                fresh = folder / f".{part}.{os.getpid()}"
                fresh.symlink_to(stored / part, target_is_directory=part == DATA)
                fresh.replace(folder / part)
    except OSError:
        # Windows allows symlinks only in developer mode. A copy of the card serves, if it is kept fresh.
        write_whole(_copies_file(name), json.dumps(sorted({*_copies(name), str(folder)})))
        _copy_card(name, folder)
    return folder


def link_script(script: Path) -> Path:
    """A copy, as the script is a few lines and an environment may be deleted."""
    return write_whole(_claim(script.stem) / script.name, script.read_bytes()).parent


def refresh_copies(name: str) -> None:
    for folder in map(Path, _copies(name)):
        if (folder / OWN_FOLDER_MARK).exists():
            _copy_card(name, folder)


def _claim(name: str) -> Path:
    folder = Path.cwd() / "segdata" / name
    if not (folder / OWN_FOLDER_MARK).exists():
        if os.path.lexists(folder) and (folder.is_symlink() or not folder.is_dir() or any(folder.iterdir())):
            raise DataError(f"{folder} is not segdata's, and was left alone. Move it, and run `segdata link`.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / OWN_FOLDER_MARK).write_text(_NOTE)
        (folder / ".gitignore").write_text("*\n")
    return folder


def _copy_card(name: str, folder: Path) -> None:
    stored = dataset_folder(name)
    if not (stored / CARD).exists():
        (folder / CARD).unlink(missing_ok=True)
        return
    absolute = json.dumps(glob.escape(stored.as_posix()), ensure_ascii=False)[:-1]
    write_whole(folder / CARD, (stored / CARD).read_text("utf-8").replace(f'"{DATA}/', f"{absolute}/{DATA}/"))


def _copies_file(name: str) -> Path:
    return home() / "links" / f"{name}.json"


def _copies(name: str) -> list[str]:
    return json.loads(_copies_file(name).read_text()) if _copies_file(name).exists() else []
