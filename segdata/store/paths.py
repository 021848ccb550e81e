"""The folders of the store."""

import os
import re
from pathlib import Path

from segdata.errors import UsageError

CARD = "README.md"
DATA = "data"
PACKAGE = Path(__file__).parent.parent


def home() -> Path:
    if chosen := os.environ.get("SEGDATA_HOME"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("segdata", appauthor=False)


def dataset_folder(name: str) -> Path:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]{0,63}", name):
        raise UsageError(
            f"{name!r} is not a dataset's name, which is a lower-case letter and then letters, digits, _ or -. "
            "`segdata list` shows the names."
        )
    return home() / "prepared" / name


def downloads_folder(builder: str) -> Path:
    return home() / "downloads" / builder


def prepared_names() -> list[str]:
    return sorted(card.parent.name for card in (home() / "prepared").glob(f"*/{CARD}"))
