"""The Hub client's many exceptions as one message that names the cause."""

import errno
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from segdata.errors import DataError, SegdataError, UsageError

# A download through Xet reports a full disk only in its text.
_FULL_DISK = re.compile(
    r"no space left|not enough (free )?(disk )?space|disk quota|os error (28|112|122)", re.IGNORECASE
)
# Tokens, and the parts of an address that can hold a password or a signature.
_SECRET = re.compile(r"\bhf_\w+|Bearer \S+|(?<=://)[^/\s]*@|(?<=\?)\S+")
_NETWORK_MODULES = ("httpx", "httpcore", "requests", "urllib3")


@contextmanager
def explained(repo: str, otherwise: str) -> Iterator[None]:
    """Run calls to the Hub about `repo`. `otherwise` ends any error, with what else the user can do."""
    from huggingface_hub import utils

    # The client draws its bars even into a log file.
    quieten = not sys.stderr.isatty() and not utils.are_progress_bars_disabled()
    if quieten:
        utils.disable_progress_bars()
    try:
        yield
    except SegdataError:
        raise
    except utils.HFValidationError as error:
        raise UsageError(f"{repo} cannot be the name of a repository. {_without_secrets(error)}") from None
    except Exception as error:
        raise DataError(f"{repo}: {_cause(error, repo, otherwise)}") from None
    finally:
        if quieten:
            utils.enable_progress_bars()


def _cause(error: BaseException, repo: str, otherwise: str) -> str:
    from huggingface_hub import constants

    chain = list(_with_causes(error))
    for reason in chain:
        if getattr(getattr(reason, "response", None), "status_code", None) is not None:
            return f"{_refusal(reason, repo)} {otherwise}"
        if getattr(reason, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or _FULL_DISK.search(str(reason)):
            return "the disk that holds the Hugging Face cache is full. Free some space, or set HF_HOME."
        if isinstance(reason, OSError) and reason.filename is not None:
            return f"{reason.filename} cannot be used ({reason.strerror}). Mend that, or set HF_HOME to another folder."
    if constants.HF_HUB_OFFLINE:
        return f"offline mode is on (HF_HUB_OFFLINE), and the files are not in the cache. Turn it off. {otherwise}"
    if any(map(_is_of_the_network, chain)):
        return f"the Hub could not be reached ({type(error).__name__}). Check the network and HF_ENDPOINT. {otherwise}"
    return f"the Hub's client failed with: {_without_secrets(error).rstrip('.')}. {otherwise}"


def _refusal(error: BaseException, repo: str) -> str:
    from huggingface_hub.utils import GatedRepoError

    status = error.response.status_code  # type: ignore[attr-defined]
    words = getattr(error, "server_message", None)
    said = f'the Hub answered {status}: "{_without_secrets(words)}".' if words else f"the Hub answered {status}."
    if status == 401:
        return f"{said} To log in, run `hf auth login`, or set HF_TOKEN."
    if isinstance(error, GatedRepoError):
        return f"{said} Accept the terms at huggingface.co/datasets/{repo}, and check what your token may do."
    if status == 429 or status >= 500:
        return f"{said} Try again later."
    return said


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _is_of_the_network(error: BaseException) -> bool:
    return isinstance(error, ConnectionError | TimeoutError) or type(error).__module__.startswith(_NETWORK_MODULES)


def _without_secrets(text: object) -> str:
    return " ".join(_SECRET.sub("...", str(text)).split())
