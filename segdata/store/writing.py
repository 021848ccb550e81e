"""Changing the store. Nothing unverified gets its final name, and one rename makes a version current."""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from segdata.common.digests import json_digest
from segdata.errors import DataError, say
from segdata.files.output import write_whole
from segdata.files.tree import OWN_FOLDER_MARK
from segdata.store.links import refresh_copies
from segdata.store.manifest import Manifest
from segdata.store.paths import CARD, DATA, dataset_folder, home

# A reader that began before a rebuild can go on for this long.
RETIREMENT_SECONDS = 24 * 3600


@contextmanager
def staging(name: str) -> Iterator[Path]:
    """Lock a dataset, and give an empty folder on the store's disk that is deleted afterwards."""
    folder = home() / "work" / dataset_folder(name).name
    try:
        for part in (folder.parent, dataset_folder(name).parent):
            part.mkdir(parents=True, exist_ok=True)
            (part / OWN_FOLDER_MARK).touch()
        lock = FileLock(f"{folder}.lock")
        try:
            held = lock.acquire(timeout=1)
        except Timeout:
            say(f"Waiting for another process that is preparing {name}.")
            held = lock.acquire()
        with held:
            shutil.rmtree(folder, ignore_errors=True)  # what a killed run left
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "Make it writable"
        raise DataError(
            f"The store at {home()} could not be changed ({error}). {fix}, or set SEGDATA_HOME to another folder."
        ) from None


def commit(staged: Path, manifest: Manifest, card: str, previous: Manifest | None) -> None:
    """Make the shards under `staged` current. Call it within `staging`."""
    final = dataset_folder(manifest.name)
    target = final if final.exists() else staged
    text = manifest.dumps()
    manifest_name = f"manifest-{json_digest(text)}.json"
    write_whole(target / manifest_name, text)
    (target / DATA).mkdir(exist_ok=True)
    for shard in manifest.shards:
        if (staged / shard.file).exists():
            (staged / shard.file).replace(target / shard.file)
    for shard in previous.shards if previous else []:
        if (final / shard.file).exists():
            os.utime(final / shard.file)  # retirement counts from now
    write_whole(target / CARD, f"{card}\n<!-- {manifest_name} -->\n")
    if target != final:
        target.rename(final)
    refresh_copies(manifest.name)
    sweep(manifest)


def sweep(manifest: Manifest) -> None:
    """Delete the files of earlier versions once their readers have had time to finish."""
    folder = dataset_folder(manifest.name)
    current = {folder / shard.file for shard in manifest.shards}
    card = (folder / CARD).read_text("utf-8", "replace")
    for path in [*folder.glob(f"{DATA}/*"), *folder.glob("manifest-*"), *folder.glob(".*.partial*")]:
        retired = path not in current and path.name not in card
        if retired and time.time() - path.stat().st_mtime > RETIREMENT_SECONDS:
            path.unlink()


def delete(name: str) -> None:
    with staging(name) as staged:
        dataset_folder(name).rename(staged / name)
        refresh_copies(name)
