"""`audit`."""

import os
from typing import Any

from segdata.auditing.findings import find_leaks
from segdata.auditing.folders import folder_subject
from segdata.auditing.stored import stored_subject
from segdata.building.access import open_prepared
from segdata.building.registry import builder_names
from segdata.errors import UsageError, require_choice
from segdata.options import as_list
from segdata.sources.tree import Sources
from segdata.store.paths import prepared_names
from segdata.workers import Workers


def audit(
    dataset: Any,
    config: str | None = None,
    *,
    edges: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> dict[str, Any]:
    """Duplicates within the splits, and leaks between them, each with its evidence.

    dataset: a dataset's name; a folder or archive that holds splits; or a list of them, one for each split.
    edges: also link tiles whose edges continue into each other, for tiles without coordinates.

    `leaks` is the number of `findings` that lie across splits, and `ok` is true if there are none.
    """
    pool, targets = Workers(workers, scheduler), as_list(dataset)
    if not targets:
        raise UsageError("Name a dataset, or give the folders to audit.")
    if len(targets) == 1 and _is_name(targets[0]):
        subject = stored_subject(open_prepared(targets[0], config))
        if os.path.exists(targets[0]):
            subject.notes.append(f"This is the prepared dataset. For the folder, give ./{targets[0]}.")
        return find_leaks(subject, pool, edges)
    if config is not None:
        raise UsageError("config chooses among the configs of a prepared dataset, and a folder has none.")
    with Sources(targets) as sources:
        return find_leaks(folder_subject(sources), pool, edges)


def _is_name(target: Any) -> bool:
    if not isinstance(target, str) or os.path.basename(target) != target:
        return False
    known = sorted({*builder_names(), *prepared_names()})
    if not os.path.exists(target):
        require_choice("dataset or folder", target, known)
    return target in known
