"""Draw fixed few-shot episodes."""

from typing import Annotated, Any

from segdata.opening import open_prepared
from segdata.options import REQUIRED_FLAG, Counts, PathLike
from segdata.sampling.episode_set import EpisodeSet


def episodes(
    dataset: str,
    config: str | None = None,
    *,
    shots: Counts = (1, 5),
    num_seeds: int = 5,
    protocol: str | None = None,
    other_cities: bool = False,
    out: Annotated[PathLike | None, REQUIRED_FLAG] = None,
) -> dict[str, Any]:
    """Draw fixed episodes, and save them to `out`. The result is the file's content."""
    made = EpisodeSet.drawn(open_prepared(dataset, config), protocol, other_cities, shots, num_seeds)
    if out is not None:
        made.save(out)
    return made.as_dict()


def render(result: dict[str, Any]) -> str:
    episodes = result["episodes"]
    return (
        f"{len(episodes):,} {result['protocol']} episodes of {result['dataset']}, for "
        f"{len({episode['query'] for episode in episodes}):,} queries. Digest: {result['digest']}\n"
        f"Save each prediction under its episode's id, such as {episodes[0]['id']}.png."
    )
