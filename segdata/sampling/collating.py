"""Saying why a torch DataLoader cannot put some episodes in one batch. torch is never imported for this."""

import sys
from typing import Any

from segdata.errors import UsageError
from segdata.sampling.episode import Episode

# Its `default_collate_fn_map` is torch's documented way to collate a type of one's own.
_TORCH_COLLATING = "torch.utils.data._utils.collate"


def register_with_torch(kind: type) -> None:
    """Called wherever an episode is made, as a DataLoader's workers may be fresh processes."""
    if module := sys.modules.get(_TORCH_COLLATING):
        module.default_collate_fn_map.setdefault(kind, _collate)


def _collate(episodes: list[Any], *, collate_fn_map: Any = None) -> Any:
    first = episodes[0]
    counts = sorted({len(episode.supports) for episode in episodes})
    if len(counts) > 1:
        raise UsageError(
            f"One batch cannot hold episodes of {counts[0]} and of {counts[1]} shots. Make a sampler for each count of "
            f"shots, as with shots={counts[1]}, or give the DataLoader batch_size=None."
        )
    for episode in episodes:
        for one, other in zip([first.query, *first.supports], [episode.query, *episode.supports], strict=True):
            if one.image.shape != other.image.shape:
                options = "`size`" if isinstance(first, Episode) else "`crop` or `size`"
                raise UsageError(
                    f"One batch cannot hold {one.id} and {other.id}, which differ in size. Give the sampler {options}, "
                    "or give the DataLoader batch_size=None."
                )
    collate = sys.modules[_TORCH_COLLATING].collate
    return type(first)(*(collate(field, collate_fn_map=collate_fn_map) for field in zip(*episodes, strict=True)))
