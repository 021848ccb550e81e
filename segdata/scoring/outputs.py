"""The files that a run of scoring reads and writes, so that no output can replace an input."""

import os
from collections.abc import Mapping
from typing import Any

from segdata.files.entries import Entry
from segdata.files.tree import Sources
from segdata.metrics.base import Metric
from segdata.options import PathLike, as_list, declared
from segdata.scoring.saved import starts_as_result

# The files to write, by option.
Outputs = Mapping[str, PathLike | None]


def files_read(sources: Sources | None, outputs: Outputs | None) -> list[PathLike | Entry]:
    """The files under the sources, but for a report or a result that an earlier run wrote among them."""
    if sources is None:
        return []
    named = {os.path.abspath(os.path.expanduser(path)) for path in (outputs or {}).values() if path is not None}
    earlier = {path for path in named if path.endswith(".html") or starts_as_result(path)}
    return [*sources.paths, *(entry for entry in sources.files if entry.file not in earlier)]


def option_files(kind: type[Metric], options: Mapping[str, Any]) -> tuple[dict[str, PathLike], list[PathLike]]:
    """The files that these options write, by option, and the files that they may read."""
    declarations = declared(kind.OPTIONS)
    for group in (*kind.SCORES, *kind.further_groups(options.get("scores"))):
        declarations |= declared(group.OPTIONS)
    outputs, inputs = {}, []
    for name, value in options.items():
        if name not in declarations or value is None:
            continue
        if declarations[name].output:
            outputs[name] = value
        else:
            inputs += paths_among(value)
    return outputs, inputs


def paths_among(value: Any) -> list[PathLike]:
    """The files that exist among one value or several, which may be names or ids just as well."""
    values = [value] if isinstance(value, os.PathLike | Mapping) else as_list(value)
    return [each for each in values if isinstance(each, str | os.PathLike) and os.path.isfile(os.path.expanduser(each))]
