"""Gathering the rows of a distributed `evaluate` run on rank 0.

Where torch.distributed is initialised, the rows go through it, and so cannot reach another job. Otherwise they go
through `evaluate`'s shared cache folder: see `Meeting`.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from segdata.errors import UsageError, warn
from segdata.metrics.base import Metric
from segdata.metrics.rows import Provenance, Row
from segdata.scoring.tally import Tally, same_provenance


class Share(NamedTuple):
    """What one rank counted, and with what."""

    rank: int
    rows: list[Row]
    provenance: Provenance | None
    counting_options: dict[str, Any]


def process_group(ranks: int) -> Any:
    """torch.distributed if it is initialised with this many processes, and else None. It never imports torch."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not distributed.is_available() or not distributed.is_initialized():
        return None
    return distributed if distributed.get_world_size() == ranks else None


def gather_through_torch(distributed: Any, share: Share) -> list[Share]:
    """Every rank's share, on every rank."""
    shares: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(shares, share)
    if sorted(each.rank for each in shares) != list(range(len(shares))):
        raise UsageError("Some ranks have the same `process_id`. Give each its torch.distributed.get_rank().")
    return sorted(shares, key=lambda each: each.rank)


def merge(tally: Tally, metric: Metric, shares: Sequence[Share]) -> Tally:
    """Rank 0's tally with every rank's rows. `shares` start with its own.

    A distributed sampler repeats images so that all ranks have as many. The same id and reference counts once.
    """
    merged = tally.copy()
    seen = {(row.key, row.reference_digest) for row in tally.rows}
    for share in shares[1:]:
        if share.rows and share.counting_options != metric.counting_options():
            raise UsageError(f"Rank {share.rank} counted with other options than rank 0: {share.counting_options}.")
        merged.provenance = same_provenance(merged.provenance, share.provenance)
        merged.rows += [row for row in share.rows if row.key is None or (row.key, row.reference_digest) not in seen]
        seen.update((row.key, row.reference_digest) for row in share.rows)
    if _looks_padded(shares):
        warn(
            "A rank's last pair is the same as another's first, as when a distributed sampler pads the last batch. "
            "If so, it was counted twice. Give `ids`, and it counts once."
        )
    return merged


def _looks_padded(shares: Sequence[Share]) -> bool:
    """Without ids, padding shows only as a repeat: the last rank ends with one of the pairs that the ranks began on."""
    *others, last = shares
    if not last.rows or last.rows[-1].key is not None:
        return False
    end = last.rows[-1]
    firsts = [share.rows[0] for share in others if share.rows]
    return any(
        row.reference_digest == end.reference_digest and np.array_equal(row.counts, end.counts) for row in firsts
    )
