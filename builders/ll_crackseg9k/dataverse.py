"""CrackSeg9k V4 on Harvard Dataverse."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from segdata.common.wording import human_size
from segdata.errors import DataError, say
from segdata.files.entries import Entry
from segdata.files.http import DownloadError
from segdata.files.text import parse_json
from segdata.preparing.plan import Job
from segdata.store.paths import downloads_folder

SERVER = "https://dataverse.harvard.edu"
DOI = "doi:10.7910/DVN/EGIEBY"
VERSION = "4.0"
# As other users report them. Downloads are held to the checksums in Dataverse's own listing.
KNOWN_MD5 = {
    "Final-Dataset-Vol1.zip": "0ee4b33617db30612184a2700116ba4d",
    "Final-Dataset-Vol2.zip": "d52bccf41c081d74fe50c9feec48ca39",
}
BY_HAND = (
    f"Download {' and '.join(KNOWN_MD5)} in a browser from {SERVER}/dataset.xhtml?persistentId={DOI}"
    f"&version={VERSION} and pass each, or their folder, with --source."
)


_LISTING = f"dataverse-files-{VERSION}.json"


def fetch_volumes(job: Job, names: Iterable[str]) -> list[Entry]:
    """The files in these volumes. A published version never changes, so its listing is kept."""
    folder, entries = downloads_folder(job.builder), []
    url = f"{SERVER}/api/datasets/:persistentId/versions/{VERSION}/files?persistentId={DOI}"
    try:
        (listing,) = job.fetch_url(url, _LISTING)
        del job.downloads[_LISTING]
        for name, (id_, size, md5) in _parse_listing(Path(listing.file), names).items():
            if not (folder / name).exists():
                say(f"Downloading {name} ({human_size(size)}) from Harvard Dataverse.")
            # Each try starts from the API's address: the signed one that it redirects to soon expires.
            url = f"{SERVER}/api/access/datafile/{id_}"
            entries += job.fetch_url(url, name, checksum=f"md5:{md5}", size=size)
    except DownloadError as error:
        (folder / _LISTING).unlink(missing_ok=True)
        raise DataError(f"Could not download {url}: {error.reason}. {BY_HAND}") from None
    return entries


def _parse_listing(path: Path, names: Iterable[str]) -> dict[str, tuple[int, int, str]]:
    try:
        listed = parse_json(path.read_bytes(), "it")["data"]
        files = {item["dataFile"]["filename"]: item["dataFile"] for item in listed}
        return {name: (int(files[name]["id"]), int(files[name]["filesize"]), _md5(files[name])) for name in names}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        path.unlink(missing_ok=True)
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DataError(f"Dataverse's list of files is not as expected: {cause}. {BY_HAND}") from None


def _md5(file: dict[str, Any]) -> str:
    """Dataverse means to drop `md5` for `checksum`."""
    stated = file.get("checksum", {})
    return bytes.fromhex(stated["value"] if stated.get("type") == "MD5" else file["md5"]).hex()
