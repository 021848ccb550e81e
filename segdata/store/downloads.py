"""Which files under downloads/ segdata fetched itself, so that it never replaces or deletes one of the user's."""

from contextlib import suppress
from pathlib import Path

from segdata.store.paths import downloads_folder

# Beside each download, and made before its first byte.
_RECEIPT = ".segdata-download"
# What the downloader keeps beside a file.
_WORKING_FILES = ("", ".part", ".part.version", ".lock")


def claim(path: Path) -> bool:
    """Whether this download is segdata's to write. It is, unless someone else put the file there."""
    receipt = Path(f"{path}{_RECEIPT}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
    return receipt.exists()


def delete_download(path: Path) -> bool:
    """Delete the file if segdata downloaded it, and say whether it did."""
    receipt = Path(f"{path}{_RECEIPT}")
    if not receipt.exists():
        return False
    for ending in _WORKING_FILES:
        Path(f"{path}{ending}").unlink(missing_ok=True)
    receipt.unlink()
    return True


def delete_downloads(builder: str) -> bool:
    """Delete all that segdata downloaded for a builder, and say whether there was anything."""
    folder = downloads_folder(builder)
    receipts = list(folder.rglob(f"*{_RECEIPT}"))
    for receipt in receipts:
        delete_download(receipt.with_name(receipt.name.removesuffix(_RECEIPT)))
    if receipts:
        with suppress(OSError):
            folder.rmdir()
    return bool(receipts)
