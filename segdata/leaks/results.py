"""An audit's result as plain data, with a verdict that says what was searched and what was not."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypedDict

from segdata.leaks.copies import RECIPE
from segdata.leaks.findings import Finding, Findings
from segdata.leaks.links import VIEWS_RECIPE
from segdata.leaks.subjects import Subject

_IN_WORDS = {
    "identical": "identical files",
    "same_picture": "copies of a picture",
    "overlapping_view": "overlapping views",
}


class ImageName(TypedDict):
    split: str
    id: str


class AuditFinding(TypedDict):
    """Images that belong together. It is a leak if they lie `across` splits."""

    kind: str
    across: bool
    images: list[ImageName]
    evidence: str
    similarity: float | None
    # Lays the second image on the first, each measured from 0 to 1 across and down. None unless pixels matched.
    homography: list[list[float]] | None


class AuditResult(TypedDict):
    """What `segdata.audit` returns."""

    dataset: str | None
    config: str | None
    paths: list[str]
    images: int
    splits: dict[str, int]
    ok: bool
    leaks: int
    # `across` and `within`, for each kind that was searched.
    counts: dict[str, dict[str, int]]
    # For each kind that was not searched: why, and how to get it.
    not_searched: dict[str, str]
    findings: list[AuditFinding]
    # For each split, the ids (as `score` knows them) of its images that show something that is in another.
    leaked: dict[str, list[str]]
    notes: list[str]
    verdict: str
    signature: str


def audit_result(
    found: Findings,
    subjects: Sequence[Subject],
    not_searched: Mapping[str, str],
    *,
    dataset: str | None,
    config: str | None,
    paths: list[str],
) -> AuditResult:
    """`not_searched` gives the reason for each kind that the caller left out."""
    splits = {split: count for subject in subjects for split, count in subject.splits.items()}
    tally = Counter((finding.kind, finding.across) for finding in found.findings)
    leaks = sum(finding.across for finding in found.findings)
    notes = [note for subject in subjects for note in subject.notes]
    if found.blank:
        notes.append(f"{found.blank:,} blank image(s) could match only identical files.")
    not_searched = dict(not_searched)
    if "overlapping_ground" not in found.searched:
        not_searched["overlapping_ground"] = "no image has coordinates"
    elif found.without_coordinates:
        notes.append(f"{found.without_coordinates:,} image(s) have no coordinates to compare.")
    left_out = [part for subject in subjects for part in subject.left_out]
    notes += [f"Left out {part}." for part in left_out]
    if len(splits) < 2:
        notes.append("There is only one split, so no leak can show. Give each split's folder as a path of its own.")
    leaked: dict[str, dict[str, None]] = {split: {} for split in splits}
    for image in found.leaked:
        leaked[image.split][image.scored_id] = None
    recipes = f"copies:{RECIPE}"
    if "overlapping_view" in found.searched:
        recipes += f"|views:{VIEWS_RECIPE}"
    return AuditResult(
        dataset=dataset,
        config=config,
        paths=paths,
        images=sum(splits.values()),
        splits=splits,
        ok=not leaks,
        leaks=leaks,
        counts={kind: {"across": tally[kind, True], "within": tally[kind, False]} for kind in found.searched},
        not_searched=not_searched,
        findings=[_as_data(finding) for finding in found.findings],
        leaked={split: list(ids) for split, ids in leaked.items()},
        notes=notes,
        verdict=_verdict(leaks, len(splits), found.searched, not_searched, bool(left_out)),
        signature=f"audit|{recipes}|checks:{','.join(found.searched)}|files:{found.digest}",
    )


def _verdict(leaks: int, splits: int, searched: Sequence[str], not_searched: Mapping[str, str], partial: bool) -> str:
    kinds = [_in_words(kind) for kind in searched]
    search = f"a search for {', '.join(kinds[:-1])} and {kinds[-1]}"
    if leaks:
        lines = [f"{leaks:,} leak(s) between splits, in {search}."]
    elif splits < 2:
        lines = [f"Only duplicates could show in {search}, as there is one split."]
    else:
        lines = [f"No leak between splits was found in {search}."]
    if partial:
        lines.append("Not searched: the images that were left out.")
    lines += [f"Not searched: {_in_words(kind)} ({reason})." for kind, reason in not_searched.items()]
    return "\n".join(lines)


def _in_words(kind: str) -> str:
    return _IN_WORDS.get(kind, kind.replace("shared_", "a shared ").replace("_", " "))


def _as_data(finding: Finding) -> AuditFinding:
    return AuditFinding(
        kind=finding.kind,
        across=finding.across,
        images=[ImageName(split=image.split, id=image.id) for image in finding.images],
        evidence=finding.evidence,
        similarity=finding.similarity,
        homography=None if finding.homography is None else finding.homography.round(5).tolist(),
    )
