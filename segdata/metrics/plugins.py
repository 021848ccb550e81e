"""Loading the metrics and the groups of scores that installed packages offer."""

from typing import Any

from segdata.common.plugins import SCORES, installed, is_installed
from segdata.errors import UsageError, require_choice
from segdata.metrics.groups import MaskKind, ScoreGroup


def load_plugin(group: str, kind: str, name: str) -> Any:
    """The class of this name. `kind` says what it is, in the message for a name that is not known."""
    if not is_installed(group, name):
        require_choice(kind, name, sorted(installed(group).names))
    found = installed(group)[name].load()
    # A result records the class's name, and is opened again by it.
    if getattr(found, "NAME", None) != name:
        raise UsageError(f"The {kind} {name!r} is installed wrongly: its class must have NAME = {name!r}.")
    return found


def find_score_group(name: str) -> type[ScoreGroup]:
    return load_plugin(SCORES, "group of scores", name)


def groups_that_fit(metric: str, masks: MaskKind) -> list[type[ScoreGroup]]:
    """Every group that can be added to a metric. This imports them all, so it is for help and for messages."""
    groups = [find_score_group(name) for name in sorted(installed(SCORES).names)]
    return [group for group in groups if group.fits(metric, masks)]
