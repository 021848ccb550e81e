"""Result files: a result with the counts behind it, from which systems can be compared later."""

from dataclasses import asdict
from typing import Any

import numpy as np

from segdata.common.digests import json_digest
from segdata.errors import DataError
from segdata.files.output import to_json, write_whole
from segdata.files.text import parse_json
from segdata.files.tree import read_file
from segdata.metrics.registry import find_metric
from segdata.metrics.rows import EpisodeTag, Provenance, Row
from segdata.metrics.summary import Scored
from segdata.options import PathLike
from segdata.preparing.registry import builder_names

KIND, FORMAT = "segdata result", 1


def save_result(scored: Scored, path: PathLike) -> None:
    rows = [
        {
            "id": row.id,
            "group": row.group,
            "unit": row.unit,
            "episode": row.episode and [*row.episode[:3], f"{row.episode.digest:016x}", *row.episode[4:]],
            "reference": f"{row.reference_digest:016x}",
            "counts": np.asarray(row.counts).tolist(),
            "extra_counts": {name: np.asarray(counts).tolist() for name, counts in row.extra_counts.items()},
        }
        for row in scored.rows
    ]
    content = {
        "result": scored.result,
        "options": scored.metric.saved_options(),
        "origin": asdict(scored.provenance),
        "rows": rows,
    }
    write_whole(path, to_json({"kind": KIND, "format": FORMAT, "counts_digest": json_digest(rows), **content}))


def load_result(path: PathLike) -> Scored:
    held = parse_json(read_file(path), str(path))
    if not isinstance(held, dict) or held.get("kind") != KIND:
        raise DataError(f"{path} is not a saved result. Make one with `segdata score --out` (--json has no counts).")
    try:
        if held["format"] <= FORMAT and json_digest(held["rows"]) == held["counts_digest"]:
            metric = find_metric(held["result"]["metric"])(**held["options"])
            if "images" in held["origin"]:
                name = held["origin"]["dataset"]
                if name not in (None, *builder_names()):
                    held["result"]["signature"] = held["result"]["signature"].replace(
                        f"|dataset:{name}", "|dataset:own_data"
                    )
                held["origin"]["pairs"] = held["origin"].pop("images")
            return Scored(metric, Provenance(**held["origin"]), [_row(row) for row in held["rows"]], held["result"])
    except (KeyError, TypeError):
        pass
    raise DataError(f"{path} is damaged, or was saved by a newer segdata. Upgrade segdata, or score again.")


def _row(held: dict[str, Any]) -> Row:
    tag = held["episode"] and EpisodeTag._make(
        [*held["episode"][:3], int(held["episode"][3], 16), *(held["episode"][4:] or [None, None])]
    )
    return Row(
        np.array(held["counts"], np.int64),
        int(held["reference"], 16),
        extra_counts={name: np.array(counts) for name, counts in held.get("extra_counts", {}).items()},
        id=held["id"],
        group=held["group"],
        unit=held["unit"],
        episode=tag,
    )
