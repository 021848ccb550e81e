from argparse import ArgumentParser
from collections import Counter
from typing import Any

from segdata.cli.arguments import add_workers
from segdata.errors import listing
from segdata.reports.formats import Table, as_text, printable, whole

_DUPLICATES = ("identical", "same_picture", "overlapping_ground")


def configure(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument(
        "dataset",
        metavar="DATASET",
        nargs="+",
        help="a name from `segdata list`, a folder or archive that holds splits, or one for each split",
    )
    parser.add_argument("--config", help="which of its configs")
    parser.add_argument("--edges", action="store_true", help="also link tiles whose edges match")
    add_workers(parser)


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
