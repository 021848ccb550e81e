"""The faults of many pairs as one message, in which each cause is said once."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from segdata.errors import listing

_NAMES_SHOWN = 8
# A number, or a list of them. Two causes that differ only in these (sizes, values found) are the same cause.
_NUMBERS = re.compile(r"-?\d[\d.e+-]*(, (-?\d[\d.e+-]*|\.\.\.))*")


class Fault(NamedTuple):
    # The pair or the file at fault, and a sentence about it that does not hold that name.
    name: str
    cause: str
    # What to call it in a list of others, such as a file's name without its folders.
    short_name: str | None = None


def describe_faults(faults: Sequence[Fault], joiner: str = " ") -> str:
    """Indented lines: each cause in full for the first pair that it hit, and then the names of the others."""
    by_cause: dict[str, list[Fault]] = {}
    for fault in faults:
        by_cause.setdefault(_NUMBERS.sub("#", fault.cause), []).append(fault)
    lines = []
    for first, *others in by_cause.values():
        line = f"{first.name}{joiner}{first.cause}"
        if others:
            names = [fault.short_name or fault.name for fault in others[:_NAMES_SHOWN]]
            if len(others) > _NAMES_SHOWN:
                names.append("...")
            line += f"\n    Likewise {len(others):,} more: {', '.join(names)}"
        lines.append(line)
    return listing(lines)
