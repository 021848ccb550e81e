"""Running every check on a set of samples, and listing what they find with its evidence."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from segdata.common.digests import set_digest, stable_int
from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError, about
from segdata.files.entries import Entry
from segdata.leaks.edges import MOST_TILES, TileEdges, match_edges, tile_edges
from segdata.leaks.fingerprints import Fingerprint, fingerprint
from segdata.leaks.greys import read_tiff
from segdata.leaks.ground import ground_pairs
from segdata.leaks.pictures import RECIPE, find_copies
from segdata.leaks.samples import Layer, Sample, Subject
from segdata.masks.photos import decode_photo
from segdata.masks.reading import TIFF_STARTS
from segdata.store.reading import cell_bytes

# A kind, two places among the samples, the evidence, and the similarity where one is measured.
Link = tuple[str, int, int, str, float | None]


def find_leaks(subject: Subject, workers: Workers, edges: bool) -> dict[str, Any]:
    edges = edges or subject.needs_edges
    if edges and subject.total > MOST_TILES:
        raise UsageError(f"Edges are matched for at most {MOST_TILES:,} tiles, not {subject.total:,}.")
    samples: list[Sample] = []
    sides: list[TileEdges] = []
    digests: list[int] = []

    def fingerprints() -> Iterator[Fingerprint]:
        looks = workers.map(partial(_look, edges), subject.samples, "Auditing", subject.total, chunk=16)
        for sample, found, tile in looks:
            samples.append(sample)
            sides.extend([tile] if tile else [])
            digests.append(stable_int(sample.split, found.digest))
            yield found

    copies = find_copies(fingerprints())
    checks = ["identical", "same_picture"]
    links: list[Link] = [
        ("identical", pair.first, pair.second, "the same bytes", None)
        if pair.identical
        else ("same_picture", pair.first, pair.second, ", ".join(pair.changes), pair.similarity)
        for pair in copies.pairs
    ]
    notes = list(subject.notes)
    if placed := sum(sample.bbox is not None for sample in samples):
        checks += ["overlapping_ground", "adjoining_ground"]
        ground = ground_pairs([sample.bbox for sample in samples])
        links += _links("overlapping_ground", ground.overlapping, "their bounds overlap")
        links += _links("adjoining_ground", ground.adjoining, "their bounds meet")
        if placed < len(samples):
            notes.append(f"{len(samples) - placed:,} image(s) have no coordinates to compare.")
    if edges:
        checks.append("matching_edges")
        links += _links("matching_edges", match_edges(sides).links, "an edge of one continues in the other")
    checks += sorted({f"shared_{unit}" for sample in samples for unit in sample.groups})
    if copies.blank:
        notes.append(f"{len(copies.blank):,} blank image(s) could match only identical files.")
    splits = Counter(sample.split for sample in samples)
    if len(splits) < 2:
        notes.append("There is only one split, so no leak can show.")
    findings = [_finding(kind, [samples[a], samples[b]], why, score) for kind, a, b, why, score in links]
    findings += _shared_groups(samples)
    findings.sort(key=lambda finding: not finding["across"])
    tally = Counter((finding["kind"], finding["across"]) for finding in findings)
    leaks = sum(finding["across"] for finding in findings)
    return subject.about | {
        "images": len(samples),
        "splits": dict(splits),
        "ok": not leaks,
        "leaks": leaks,
        "counts": {kind: {"across": tally[kind, True], "within": tally[kind, False]} for kind in checks},
        "findings": findings,
        "notes": notes,
        "signature": f"audit|copies:{RECIPE}|checks:{','.join(checks)}|files:{set_digest(digests)}",
    }


def _look(edges: bool, sample: Sample) -> tuple[Sample, Fingerprint, TileEdges | None]:
    """The sample comes back without its files, which would fill the memory."""
    image, *others = sample.layers
    name = image.path if isinstance(image, Entry) else f"The image {sample.id} of {sample.split}"
    with about(name):
        data = _read(image)
        bands = [decode_photo(_read(band), "L") for band in others if edges]
        found = fingerprint(data)
        tile = tile_edges(_eight_bit(data), *bands) if edges else None
    return sample._replace(layers=(), bbox=sample.bbox or found.bbox), found, tile


def _eight_bit(data: bytes) -> np.ndarray:
    if not data.startswith(TIFF_STARTS):
        return decode_photo(data)
    pixels, _ = read_tiff(data)
    if pixels.dtype != np.uint8:
        raise DataError(f"holds {pixels.dtype} values, and edges are matched in 8 bits. Leave out --edges.")
    return pixels


def _read(layer: Layer) -> bytes:
    return layer.read() if isinstance(layer, Entry) else cell_bytes(layer)


def _links(kind: str, pairs: np.ndarray, evidence: str) -> list[Link]:
    return [(kind, first, second, evidence, None) for first, second in pairs.tolist()]


def _shared_groups(samples: list[Sample]) -> list[dict[str, Any]]:
    members = defaultdict(list)
    for sample in samples:
        for unit, name in sample.groups.items():
            members[unit, name].append(sample)
    return [
        _finding(f"shared_{unit}", group, f"{unit} {name}", None)
        for (unit, name), group in sorted(members.items())
        if len(group) > 1
    ]


def _finding(kind: str, members: list[Sample], evidence: str, similarity: float | None) -> dict[str, Any]:
    return {
        "kind": kind,
        "across": len({member.split for member in members}) > 1,
        "images": [{"split": member.split, "id": member.id} for member in members],
        "evidence": evidence,
        "similarity": similarity,
    }
