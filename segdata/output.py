"""Writing files so that a failure never leaves half of one."""

import json
import os
import re
import uuid
from pathlib import Path
from typing import Any

from segdata.errors import UsageError

PathLike = str | os.PathLike[str]


def write_whole(path: PathLike, content: str | bytes) -> Path:
    """Write beside the target, then rename over it."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise UsageError(f"{target} is a folder. Name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        return partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, allow_nan=False) + "\n"


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def markdown_text(text: str) -> str:
    """Text that Markdown and HTML show as it is."""
    return re.sub(r"[\\*\[\]<>&|#~!$`]|(?<!\w)_|_(?!\w)", lambda found: f"\\{found[0]}", " ".join(text.split()))
