"""One try at moving a file's bytes from a server into a partial file, which a later try can extend."""

import os
import re
import time
from email.utils import parsedate_to_datetime
from pathlib import Path

import requests
from tqdm import tqdm

from segdata.common.digests import stable_int
from segdata.files.entries import WEB_PAGE
from segdata.version import __version__

# Seconds to connect, and between two bytes.
TIMEOUT = (15.0, 60.0)
USER_AGENT = f"segdata/{__version__}"
_BLOCK = 1 << 16
_RETRYABLE_STATUSES = {202, 408, 425, 429, 500, 502, 503, 504}


class Failure(Exception):
    """Why a try failed, whether another may succeed, and how long the server asked to be left alone."""

    def __init__(self, cause: str, retryable: bool = False, wait: float = 0) -> None:
        super().__init__(cause)
        self.retryable, self.wait = retryable, wait


class Transfer:
    def __init__(self, url: str, target: Path, checksum: str | None, size: int | None) -> None:
        self.url, self.target, self.checksum, self.size = url, target, checksum, size
        self.part = Path(f"{target}.part")
        # Which version of the file the part is from. Not every server honours If-Range.
        self._version = Path(f"{target}.part.version")

    def held(self) -> int:
        """The number of bytes that a new try can build on."""
        return self.part.stat().st_size if self.part.exists() and self._version.exists() else 0

    def discard(self) -> None:
        self._version.unlink(missing_ok=True)
        self.part.unlink(missing_ok=True)

    def publish(self) -> None:
        self.part.replace(self.target)
        self._version.unlink(missing_ok=True)

    def run(self) -> bool:
        """Complete the part, or raise `Failure`. True if it builds on an earlier try."""
        start = self.held()
        if start and start == self.size and self.checksum:
            return True
        headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity"}
        if start:
            headers["Range"] = f"bytes={start}-"
        try:
            with requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUT) as response:
                if not start or self._continues(response, start):
                    return self._receive(response, start if response.status_code == 206 else 0)
        # The library's own messages quote addresses, which can hold passwords and signatures.
        except requests.exceptions.SSLError:
            raise Failure("no secure connection could be made, or it broke", retryable=True) from None
        except (requests.ConnectionError, requests.Timeout):
            raise Failure("the server could not be reached, or stopped answering", retryable=True) from None
        except requests.exceptions.ChunkedEncodingError:
            raise Failure("the transfer broke off", retryable=True) from None
        except requests.RequestException as error:
            raise Failure(f"the request failed ({type(error).__name__})") from None
        self.discard()
        return self.run()

    def _continues(self, response: requests.Response, start: int) -> bool:
        """False when the answer shows that the part is of no use."""
        if response.status_code != 206:
            return response.status_code != 416
        first, total = _span(response)
        return first == start and self._version_of(response, total) == self._version.read_bytes()

    def _version_of(self, response: requests.Response, total: int | None) -> bytes | None:
        """None where nothing would reveal a join of two versions, so that resuming is unsafe."""
        marks = [response.headers.get("ETag", ""), response.headers.get("Last-Modified", ""), self.checksum]
        if not any(marks) or _is_compressed(response):
            return None
        return b"%d" % stable_int(self.url, *map(str, marks), str(total))

    def _receive(self, response: requests.Response, start: int) -> bool:
        _require_file(response)
        first, total = _span(response)
        if first != start:
            raise Failure("the server sent a piece of the file that was not asked for", retryable=True)
        if None not in (total, self.size) and total != self.size:
            raise Failure(f"expected {self.size:,} bytes, but the server offers {total:,}")
        framed = "Content-Length" in response.headers or "chunked" in response.headers.get("Transfer-Encoding", "")
        if not (framed or self.checksum or self.size):
            raise Failure("the server does not say how long the file is, so a short copy would go unnoticed")
        if not start:
            self.discard()
            if version := self._version_of(response, total):
                self._version.write_bytes(version)
        total = total or self.size
        received = self._append(response, start, total)
        if total and received < total:
            raise Failure(f"the transfer ended after {received:,} of {total:,} bytes", retryable=True)
        return start > 0

    def _append(self, response: requests.Response, received: int, total: int | None) -> int:
        name = self.target.name
        bar = tqdm(desc=name, initial=received, total=total, unit="B", unit_scale=True, leave=False, disable=None)
        with bar, self.part.open("ab") as file:
            for block in response.iter_content(_BLOCK):
                if not received and WEB_PAGE.match(block):
                    raise Failure("the server sent a web page in place of the file")
                received += file.write(block)
                bar.update(len(block))
                if total and received > total:
                    break
            file.flush()
            os.fsync(file.fileno())
        if total and received > total:
            self.discard()
            raise Failure(f"the server sent more than the {total:,} bytes expected")
        return received


def _require_file(response: requests.Response) -> None:
    status = response.status_code
    if status not in (200, 206):
        meaning = "with no file, as a firewall does" if status == 202 else response.reason
        raise Failure(f"the server answered {status} {meaning}", status in _RETRYABLE_STATUSES, _wait(response))
    if response.headers.get("Content-Type", "").lower().startswith("text/html"):
        raise Failure("the server sent a web page in place of the file")


def _is_compressed(response: requests.Response) -> bool:
    return response.headers.get("Content-Encoding", "identity") != "identity"


def _span(response: requests.Response) -> tuple[int | None, int | None]:
    """Where the body starts in the file, and the whole file's length."""
    if response.status_code == 206:
        found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        return (int(found[1]), int(found[2])) if found else (None, None)
    length = response.headers.get("Content-Length", "")
    return 0, int(length) if length.isdecimal() and not _is_compressed(response) else None


def _wait(response: requests.Response) -> float:
    asked = response.headers.get("Retry-After", "").strip()
    try:
        return float(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
    except ValueError:
        return 0
