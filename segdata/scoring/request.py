"""What `score` and `compare` are asked to score against."""

from dataclasses import dataclass

from segdata.errors import UsageError
from segdata.options import PathLike, Paths
from segdata.scoring.outputs import paths_among


@dataclass(frozen=True)
class Request:
    """What to score against, and how the files are named. The fields are the parameters of `score`."""

    dataset: str | None = None
    config: str | None = None
    split: str | None = None
    episodes: PathLike | None = None
    subset: Paths | None = None
    exclude: Paths | None = None
    references: Paths | None = None
    metric: str | None = None
    pattern: str | None = None
    reference_pattern: str | None = None
    label_field: str | None = None
    clip: bool = False

    def listed_files(self) -> list[PathLike]:
        """The files of episodes and of ids that it names."""
        return [*paths_among(self.episodes), *paths_among(self.subset), *paths_among(self.exclude)]

    def check(self) -> None:
        """Refuse a request that does not name its references in exactly one way."""
        of_dataset = (self.dataset, self.config, self.split, self.episodes)
        if self.references is None:
            if self.dataset is None and self.episodes is None:
                raise UsageError("Say what to score against: --dataset, or --references with --metric.")
            if self.reference_pattern is not None:
                raise UsageError("--reference-pattern goes with --references.")
        elif any(given is not None for given in of_dataset):
            raise UsageError(
                "--references goes with --metric, and not with --dataset, --config, --split or --episodes."
            )
        elif self.metric is None:
            raise UsageError("--references needs --metric. `segdata list` shows the metrics.")
