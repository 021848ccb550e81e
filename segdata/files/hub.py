"""Downloads from the Hugging Face Hub, through its own client and into its own cache."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from segdata.common.wording import human_size
from segdata.errors import DataError, say
from segdata.files.hub_errors import explained


class Snapshot(NamedTuple):
    files: list[Path]
    revision: str


def hub_api() -> Any:
    from huggingface_hub import HfApi

    return HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None, library_name="segdata")


def fetch_snapshot(repo: str, patterns: list[str]) -> Snapshot:
    """The files of a dataset repository that match the patterns, all from one revision."""
    by_hand = f"Or fetch its files by hand from huggingface.co/datasets/{repo} and pass them with --source."
    with explained(repo, by_hand):
        _announce(repo, patterns)
        # On a thread, for the client answers Ctrl-C only once its running downloads have ended.
        pool = ThreadPoolExecutor(1)
        download = pool.submit(hub_api().snapshot_download, repo, repo_type="dataset", allow_patterns=patterns)
        pool.shutdown(wait=False)
        folder = Path(download.result())
    held = (path for path in sorted(folder.rglob("*")) if path.is_file())
    files = [path for path in held if _matches(path.relative_to(folder).as_posix(), patterns)]
    if not files:
        raise DataError(
            f"No file of {repo} matches {', '.join(patterns)}, on the Hub or (when offline) in its cache. "
            "Pass a copy with --source."
        )
    return Snapshot(files, folder.name)


def _announce(repo: str, patterns: list[str]) -> None:
    """Say how much is about to be downloaded. The download itself reports any failure."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(Exception):
        info = hub_api().dataset_info(repo, files_metadata=True, timeout=20)
        sizes = [
            file.size or 0
            for file in info.siblings
            if _matches(file.rfilename, patterns)
            and not try_to_load_from_cache(repo, file.rfilename, revision=info.sha, repo_type="dataset")
        ]
        if sizes:
            say(f"Downloading {human_size(sum(sizes))} in {len(sizes):,} files from {repo} on the Hub.")


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)
