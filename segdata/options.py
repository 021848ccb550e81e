"""Options that builders and metrics declare once, for Python and the command line alike."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar

from segdata.errors import UsageError, require_choice

Declared = TypeVar("Declared")


def option(
    default: Any,
    help: str,
    *,
    parse: Callable[[str], Any] = str,
    choices: Iterable[str] | None = None,
    many: bool = False,
    file: bool = False,
    remember: bool = True,
    counting: bool = True,
) -> Any:
    """A field of an options dataclass. A default of False makes a switch.

    parse: turns command-line text into the value. many: takes several values, as a list.
    file: names an input file, so its path is made absolute and a change to it is noticed.
    remember (builders): reused by the next `prepare`.
    counting (metrics): shapes the counts, so it cannot change once a pair has been added.
    """
    metadata = {"help": help, "parse": parse, "choices": choices and list(choices), "many": many}
    metadata |= {"file": file, "remember": remember, "counting": counting}
    return dataclasses.field(default=default, metadata=metadata)


def declared(options: Any) -> dict[str, Mapping[str, Any]]:
    return {field.name: field.metadata for field in dataclasses.fields(options)}


def make_options(kind: type[Declared], given: Mapping[str, Any]) -> Declared:
    """The dataclass from keywords, of which None means "not given"."""
    fields = declared(kind)
    values = {}
    for name, value in given.items():
        require_choice("option", name, fields)
        if value is None:
            continue
        field = fields[name]
        if field["choices"]:
            require_choice(name, value, field["choices"])
        elif field["parse"] in (int, float) and not field["many"]:
            value = _number(name, value, field["parse"])
        elif field["file"] and isinstance(value, str | os.PathLike):
            value = os.path.abspath(os.path.expanduser(value))
        values[name] = value
    return kind(**values)


def _number(name: str, value: Any, kind: type) -> Any:
    try:
        if not isinstance(value, bool | str) and (kind is float or int(value) == value):
            return kind(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"{name} must be a {'whole ' * (kind is int)}number, not {value!r}.")


def as_list(value: Any) -> list[Any]:
    """One value or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise UsageError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    return int(value)
