"""The folder of `segdata demo`, in which a second run replaces only what the first one wrote."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Self

from segdata.common.digests import file_digest
from segdata.errors import UsageError
from segdata.files.output import write_whole

# Holds the digest of each file that the last run wrote, by its path in the folder.
_RECORD = ".segdata-demo"


class DemoFolder:
    def __init__(self, path: Path) -> None:
        if path.exists() and not (path / _RECORD).exists() and (not path.is_dir() or any(path.iterdir())):
            raise UsageError(f"{path} holds other files. Name a new or an empty folder.")
        self.path = path
        self._made: list[Path] = []

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _RECORD).touch()
        for name, digest in json.loads((self.path / _RECORD).read_text() or "{}").items():
            file = self.path / name
            if file.is_file() and file_digest(file) == digest:
                file.unlink()
                with suppress(OSError):  # the first folder that is not empty ends it
                    for folder in file.parents:
                        folder.rmdir()
        return self

    def __exit__(self, *_: object) -> None:
        files = [file for path in self._made for file in [path, *path.rglob("*")] if file.is_file()]
        digests = {file.relative_to(self.path).as_posix(): file_digest(file) for file in files}
        write_whole(self.path / _RECORD, json.dumps(digests))

    def new(self, name: str) -> Path:
        """A path that is free: the name itself, or the name with a number if the user has files there."""
        path, numbers = self.path / name, count(2)
        while path.exists():
            path = self.path / f"{Path(name).stem}_{next(numbers)}{Path(name).suffix}"
        self._made.append(path)
        return path
