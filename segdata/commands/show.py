"""Write a page of a dataset's statistics and samples."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from segdata.errors import SegdataError, UsageError
from segdata.masks.classes import IGNORE
from segdata.opening import open_prepared
from segdata.options import REQUIRED_FLAG, PathLike, positive
from segdata.reports.formats import Table, percent, whole
from segdata.reports.page import Bar, Card, Chart, count_chart, write_page
from segdata.reports.pictures import mask_view, photo_views
from segdata.sampling.arrays import image_array, mask_array
from segdata.sampling.sampler import EpisodeSampler
from segdata.store.card import foreground_share
from segdata.store.reading import Prepared

MOST_SAMPLES = 36


def show(
    dataset: str,
    html: Annotated[PathLike, REQUIRED_FLAG],
    config: str | None = None,
    *,
    split: str | None = None,
    samples: int = 6,
    episodes: PathLike | None = None,
) -> dict[str, Any]:
    """Write the page, with `samples` evenly spaced rows of each split and, where there are any, an episode."""
    data = open_prepared(dataset, config)
    record = data.record
    shown = [split] if split else list(record.splits)
    if positive("samples", samples) * len(shown) > MOST_SAMPLES:
        raise UsageError(f"A page holds at most {MOST_SAMPLES} samples in all. Ask for fewer, or give --split.")
    galleries = {f"Samples of {name}": _samples(data, name, samples) for name in shown}
    rows = [
        [name, whole(held.rows), whole(held.photos), whole(held.masks), percent(foreground_share(held))]
        for name, held in record.splits.items()
    ]
    title = dataset if data.config == "default" else f"{dataset} {data.config}"
    path = write_page(
        "dataset.html",
        html,
        title=title if record.complete else f"{title} (INCOMPLETE: not the whole benchmark)",
        splits=Table(["Split", "Rows", "Photos", "Masks", "Foreground (%)"], rows),
        remarks=record.caveats + record.notes,
        charts=list(_charts(data)),
        galleries=_episode(data, episodes) | galleries,
    )
    return {"dataset": dataset, "config": data.config, "html": str(path)}


def _charts(data: Prepared) -> Iterator[Chart]:
    scoring, splits = data.record.scoring, data.record.splits
    pixels: Counter[int] = Counter()
    for held in splits.values():
        pixels.update({int(label): count for label, count in held.class_pixels.items() if label != str(IGNORE)})
    if total := pixels.total():
        shares = [("background", pixels[0] / total), ("foreground", 1 - pixels[0] / total)]
        yield Chart("Class balance (% of pixels)", [Bar(name, share, percent(share)) for name, share in shares])
        if len(data.record.labels.names) > 2:
            shares = [(name, pixels[at] / total) for at, name in enumerate(data.record.labels.names) if at]
            top = max(share for _, share in shares) or 1
            yield Chart(
                "Each class (% of pixels)",
                [Bar(name, s, percent(s)) for name, s in shares],
                top,
                percent(top),
            )
        sizes = np.concatenate([held.foreground for held in splits.values()])
        digits = Counter(len(str(int(size))) if size else 0 for size in sizes)
        counts = {f"{10**n // 10:,} to {10**n - 1:,}" if n else "none": digits[n] for n in sorted(digits)}
        yield count_chart("Masks by their foreground pixels", counts)
    for split in splits if scoring.group else ():
        groups = Counter(value for value in data.column(split, str(scoring.group)) if value is not None)
        if groups:
            yield count_chart(f"Rows of {split} by {scoring.group}", dict(groups.most_common()))


def _samples(data: Prepared, split: str, count: int) -> list[Card]:
    index, scoring, cards = data.index(split), data.record.scoring, []
    for at in np.unique(np.linspace(0, len(index) - 1, count).astype(int)).tolist():
        row = index.row(at)
        bands, mask = image_array(row), mask_array(row)
        label = data.record.labels.names[row["label"]] if "label" in row else None
        views = photo_views(bands) + ([] if mask is None else [mask_view(bands, mask)])
        cards.append(Card(row["id"], label or row.get(scoring.group or "") or "", views))
    return cards


def _episode(data: Prepared, file: PathLike | None) -> dict[str, list[Card]]:
    sampler = None if file is None else EpisodeSampler.from_file(file)
    with suppress(SegdataError):  # no protocol, or too few images for one
        sampler = sampler or EpisodeSampler(data.name, data.config, shots=5, num_seeds=1)
    if sampler is None:
        return {}
    episode = sampler[-1]
    roles = [(episode.query, "query"), *((support, "support") for support in episode.supports[:11])]
    return {f"Episode {episode.id}": [Card(role, one.id, [mask_view(one.image, one.mask)]) for one, role in roles]}


def render(result: dict[str, Any]) -> str:
    return f"Open {result['html']}"
