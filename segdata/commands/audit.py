"""Find duplicates, and leaks between splits."""

import os
from collections import Counter
from typing import Any

from segdata.common.workers import Workers
from segdata.errors import UsageError, listing, require_choice
from segdata.files.tree import Sources
from segdata.leaks.findings import find_leaks
from segdata.leaks.folders import folder_subject
from segdata.leaks.stored import stored_subject
from segdata.opening import open_prepared
from segdata.options import Paths, as_list
from segdata.preparing.registry import builder_names
from segdata.reports.formats import Table, as_text, printable, whole
from segdata.store.paths import prepared_names


def audit(
    dataset: Paths,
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


_DUPLICATES = ("identical", "same_picture", "overlapping_ground")


def render(result: dict[str, Any]) -> str:
    subject = " ".join(result["paths"] or [result["dataset"], result["config"]]).removesuffix(" default")
    sizes = ", ".join(f"{split} {count:,}" for split, count in result["splits"].items())
    counts = result["counts"]
    rows = [[kind.replace("_", " "), whole(n["across"]), whole(n["within"])] for kind, n in counts.items()]
    parts = [
        printable(f"Audit of {subject}: {sizes}"),
        as_text(Table(["check", "across splits", "within"], rows)),
    ]
    for across, where in ((True, "across splits"), (False, "within a split")):
        for kind in counts:
            found = [each for each in result["findings"] if each["kind"] == kind and each["across"] == across]
            # Neighbours, and images of one photo or city, share a split by design.
            if found and (across or kind in _DUPLICATES):
                parts.append(f"{kind.replace('_', ' ')}, {where}:{listing(map(_line, found))}")
    verdict = f"{result['leaks']:,} leak(s) between splits. --json lists every finding."
    ending = [*result["notes"], verdict if result["leaks"] else "No leak between splits was found."]
    return "\n\n".join([*parts, "\n".join(map(printable, ending))])


def _line(finding: dict[str, Any]) -> str:
    images = finding["images"]
    if len(images) == 2:
        members = " and ".join(f"{image['id']} ({image['split']})" for image in images)
    else:
        members = ", ".join(f"{n:,} in {split}" for split, n in Counter(i["split"] for i in images).items())
    similarity = "" if finding["similarity"] is None else f"; similarity {finding['similarity']:.2f}"
    return printable(f"{members}: {finding['evidence']}{similarity}")
