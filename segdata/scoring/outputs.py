"""The files that a metric's options name, so that no output can replace an input."""

import os
from collections.abc import Mapping
from typing import Any

from segdata.metrics.base import Metric
from segdata.options import PathLike, as_list, declared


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
