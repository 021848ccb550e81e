"""Finding the scenes of a dataset that records none, from its coordinates or its pixels."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from segdata.common.components import named_groups
from segdata.common.digests import json_digest
from segdata.common.workers import Workers
from segdata.errors import SegdataError, say
from segdata.files.output import write_whole
from segdata.leaks.ground import ground_pairs
from segdata.leaks.links import MOST_FOR_VIEWS, VIEWS_RECIPE, Summary, can_search_views, find_links, summarise
from segdata.sampling.cache import FOLDER
from segdata.store.reading import Prepared, cell_bytes


def scenes_by_ground(data: Prepared, splits: Iterable[str], adjoining: bool) -> dict[str, str] | None:
    """Tiles that overlap are one scene, and with `adjoining` so are those that touch. None without coordinates."""
    rows = [row for split in dict.fromkeys(splits) for row in data.rows(split, ["id", "bbox"])]
    if not any(row["bbox"] for row in rows):
        return None
    pairs = ground_pairs([row["bbox"] for row in rows])
    return named_groups([row["id"] for row in rows], np.concatenate(pairs) if adjoining else pairs.overlapping)


def scenes_by_pixels(data: Prepared, splits: Iterable[str], lenient: bool) -> tuple[dict[str, str], bool]:
    """Copies and overlapping views are one scene. Also gives whether views could be searched, besides copies.

    With `lenient`, weaker matches count than those that the audit reports.
    The search is slow, so its result is kept in the store, under a name that changes with the splits' content.
    """
    splits = sorted(set(splits))
    count = sum(data.split(split).photos for split in splits)
    views = count <= MOST_FOR_VIEWS and can_search_views()
    content = [data.split(split).digest for split in splits]
    name = json_digest([data.config, splits, lenient]) + json_digest([*content, views and VIEWS_RECIPE])
    path = data.folder / FOLDER / f"{name}.scenes"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes()), views
    say(f"Finding which photos of {data.name} {' and '.join(splits)} show the same scene. This is done once.")
    workers = Workers()
    photos = (row for split in splits for row in data.rows(split, ["id", "image"]) if row["image"])
    summaries = dict(workers.map(partial(_summarise, views), photos, "Finding scenes", count))
    ids = sorted(summaries)
    scenes = named_groups(ids, find_links((summaries[id_] for id_ in ids), workers, lenient=lenient).pairs())
    with suppress(OSError, SegdataError):  # a store that is read-only costs another search, and nothing more
        write_whole(path, json.dumps(scenes))
    return scenes, views


def _summarise(views: bool, row: dict[str, Any]) -> tuple[str, Summary]:
    return row["id"], summarise(cell_bytes(row["image"]), views)
