"""The errors and the warning that segdata raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class SegdataError(ValueError):
    """A fault with a message for the user: the file, the cause and what to do next."""

    exit_status = 1


class DataError(SegdataError):
    """The data or the network is at fault."""


class UsageError(SegdataError):
    """The call is wrong."""

    exit_status = 2


class SegdataWarning(UserWarning):
    """The work was done, but the user should know something about it."""


def listing(cases: Iterable[str], most: int = 10) -> str:
    """Indented lines for the first cases, and a count of the rest."""
    lines = list(cases)
    if len(lines) > most:
        lines[most:] = [f"... and {len(lines) - most:,} more"]
    return "".join(f"\n  {line}" for line in lines)


def require_choice(kind: str, given: object, choices: Iterable[str]) -> None:
    """Refuse a name that is not one of the choices."""
    known = list(choices)
    if given not in known:
        close = get_close_matches(str(given), known, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise UsageError(f"Unknown {kind} {given!r}.{hint} Choose from: {', '.join(known) or '(none)'}.")
