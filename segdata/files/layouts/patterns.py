"""Patterns such as `{id}_pred`, which say how a file's name holds its id."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from segdata.errors import UsageError
from segdata.files.entries import Entry
from segdata.files.layouts.names import Role, role_named

PLAIN = "{id}"
_SEPARATORS = "-_. "
# An affix that all files share shows in the first few, so only those are searched for one.
_PROBES = 20


def id_in(entry: Entry, pattern: str) -> str | None:
    """The id that a pattern finds in a file's name. A pattern may include folders, the file's ending and `*`."""
    if pattern == PLAIN:
        return entry.stem
    tail = "/".join(entry.path.split("/")[-1 - pattern.count("/") :])
    found = _compiled(pattern).fullmatch(tail[: len(tail) - len(entry.suffix)]) or _compiled(pattern).fullmatch(tail)
    return found[1] if found else None


def id_in_stem(stem: str, pattern: str) -> str | None:
    """As `id_in`, for a pattern that was found in the stems themselves, and so is only a prefix and a suffix."""
    prefix, _, suffix = pattern.partition(PLAIN)
    if len(stem) > len(prefix) + len(suffix) and stem.startswith(prefix) and stem.endswith(suffix):
        return stem[len(prefix) : len(stem) - len(suffix)]
    return None


def pattern_role(pattern: str) -> Role | None:
    return role_named(pattern.replace(PLAIN, "_"))


def patterns_holding(stems: Collection[str], ids: Collection[str]) -> set[str]:
    """The patterns by which some stems hold one of the ids, with an affix that is plainly no part of it."""
    # The first stems show an affix that all share. The first ids show each kind of file in a mixed folder.
    pairs = [(stem, id_) for stem in sorted(stems)[:_PROBES] for id_ in ids if id_ in stem]
    pairs += [(stem, id_) for id_ in sorted(ids)[:_PROBES] for stem in stems if id_ in stem]
    return {pattern for stem, id_ in pairs for pattern in _patterns_of(stem, id_)}


def shared_patterns(stems: Collection[str]) -> list[str]:
    """Each prefix and each suffix that all the stems share, shortest first."""
    first = min(stems)
    cuts = [at for at, letter in enumerate(first) if letter in _SEPARATORS]
    patterns = [PLAIN + first[at:] for at in cuts] + [first[: at + 1] + PLAIN for at in cuts]
    return sorted((pattern for pattern in patterns if all(id_in_stem(stem, pattern) for stem in stems)), key=len)


def _patterns_of(stem: str, id_: str) -> Iterator[str]:
    at = stem.find(id_)
    while at >= 0:
        prefix, suffix = stem[:at], stem[at + len(id_) :]
        # Neither 11 nor 1b is a file of the id 1. But mask1 is.
        prefix_is_apart = not prefix or prefix[-1] in _SEPARATORS or (prefix.isalpha() and role_named(prefix))
        suffix_is_apart = not suffix or suffix[0] in _SEPARATORS or (suffix.isalpha() and role_named(suffix))
        if prefix_is_apart and suffix_is_apart:
            yield prefix + PLAIN + suffix
        at = stem.find(id_, at + 1)


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> re.Pattern[str]:
    if pattern.count(PLAIN) != 1 or pattern.count("*") > 3:
        raise UsageError(
            f"A pattern holds {PLAIN} once and * at most three times, as in '{PLAIN}_pred'. Got {pattern!r}."
        )
    before, after = (re.escape(part).replace(r"\*", "[^/]*") for part in pattern.split(PLAIN))
    return re.compile(f"{before}([^/]+?){after}", re.IGNORECASE)
