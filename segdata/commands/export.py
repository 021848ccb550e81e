"""Write a dataset in its authors' folder layout."""

import tempfile
from pathlib import Path
from typing import TypedDict

from segdata.common.workers import progress
from segdata.errors import DataError, UsageError
from segdata.opening import open_prepared
from segdata.options import PathLike
from segdata.preparing.registry import find_builder


class ExportResult(TypedDict):
    dataset: str
    config: str
    path: str
    files: int


def export(dataset: str, dir: PathLike, config: str | None = None) -> ExportResult:
    """Write a prepared dataset as the folders that its authors' code reads. They appear whole or not at all.

    Args:
        dataset: A name from `segdata list`.
        dir: A new or an empty folder.
        config: Which of its configs.

    Returns:
        The folder's path, and the number of files in it.

    Examples:
        >>> segdata.export("walls", "exported")["files"] > 0
        True
    """
    target = Path(dir).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} is not empty. Name a new or an empty folder.")
    data = open_prepared(dataset, config)
    target.parent.mkdir(parents=True, exist_ok=True)
    count = 0
    with tempfile.TemporaryDirectory(prefix=".segdata-", dir=target.parent) as scratch:
        staged = Path(scratch, "export")
        for name, content in progress(find_builder(dataset).export(data), "Exporting", None):
            path = (staged / name).resolve()
            if not path.is_relative_to(staged) or path.exists():
                raise DataError(f"{name!r} cannot be a file of its own under {target}. Rename that sample.")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            count += 1
        if target.exists():  # it may be the working folder, which a rename would pull from under the shell
            for child in staged.iterdir():
                child.rename(target / child.name)
        else:
            staged.rename(target)
    return {"dataset": dataset, "config": data.config, "path": str(target), "files": count}


def render(result: ExportResult) -> str:
    return f"Wrote {result['files']:,} files of {result['dataset']} to {result['path']}"
