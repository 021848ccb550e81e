"""A saved result in the place of predictions. Its masks are gone, so nothing that would read them can be applied."""

from collections.abc import Mapping
from typing import Any

from segdata.errors import UsageError
from segdata.metrics.summary import Scored, rescore
from segdata.options import PathLike, flag
from segdata.scoring.references import chosen_ids
from segdata.scoring.request import Request
from segdata.scoring.saved import load_result

_ABOUT_FILES = ("episodes", "references", "pattern", "reference_pattern", "label_field", "clip")


def reopen(path: PathLike, request: Request) -> Scored:
    """The saved result, of only the images that the request's `subset` and `exclude` leave."""
    scored = load_result(path)
    if request.subset is None and request.exclude is None:
        return scored
    if any(row.id is None for row in scored.rows):
        raise UsageError(f"The pairs in {path} have no ids to choose them by. Give `ids` when you add them.")
    known = {str(row.id) for row in scored.rows}
    ids = chosen_ids(known, request.subset, request.exclude, is_partial=scored.result["complete"] is False)
    if ids == known:
        return scored
    return rescore(scored, [row for row in scored.rows if row.id in ids])


def refuse_unused(scored: Scored, request: Request, options: Mapping[str, Any]) -> None:
    """Refuse what was asked for but cannot change a result that is scored already."""
    for name in ("dataset", "config", "split", "metric"):
        asked, held = getattr(request, name), scored.result[name]
        if asked not in (None, held):
            raise UsageError(f"The saved result's {name} is {held or 'not known'}, so {flag(name)} cannot be {asked}.")
    about_files = {name: getattr(request, name) for name in _ABOUT_FILES}
    for name, value in {**options, **about_files}.items():
        if value is not None and value is not False:
            raise UsageError(f"A saved result is scored already, so {flag(name)} cannot be applied. Score the masks.")
