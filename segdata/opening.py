"""Opening a dataset by name. One that is prepared is read from the store alone; only a first use builds."""

from segdata.errors import DataError, say, warn
from segdata.store.manifest import unmade_config
from segdata.store.reading import Prepared, find_prepared, read_manifest

__all__ = ["find_prepared", "metric_of", "open_prepared", "why_unscorable"]


def open_prepared(dataset: str, config: str | None = None, for_scoring: bool = False) -> Prepared:
    """A config from the store. It is prepared on first use, and never rebuilt, so a stale one gets a warning."""
    found = find_prepared(dataset, config)
    if found is None:
        _prepare_for_first_use(dataset, config, for_scoring)
        found = find_prepared(dataset, config)
    if found is None:
        manifest = read_manifest(dataset)
        raise DataError(unmade_config(dataset, config or "default", manifest.configs if manifest else {}))
    if stale := found.stale_warning():
        warn(stale)
    return found


def why_unscorable(dataset: str, split: str) -> str | None:
    """What the dataset's builder says of a split that has no masks. Asking is slow, as it imports `datasets`."""
    from segdata.preparing.registry import find_builder

    return find_builder(dataset).UNSCORABLE.get(split)


def _prepare_for_first_use(dataset: str, config: str | None, for_scoring: bool) -> None:
    from segdata.preparing.building import Request, build_into_store
    from segdata.preparing.registry import find_builder

    builder = find_builder(dataset)
    wanted = builder.resolve_config(config)
    # Preparing these again would replace the configs that they have, or would need the user's sources.
    if read_manifest(dataset) and (builder.JOINT_CONFIGS or dataset != builder.NAME):
        return
    named = f"{dataset} {wanted}" if wanted and len(builder.CONFIGS) > 1 else dataset
    say(f"Preparing {named} for its first use.")
    build_into_store(Request(dataset, config, options=builder.SCORING_OPTIONS if for_scoring else {}))


def metric_of(dataset: str, config: str | None = None) -> str | None:
    """The name of the dataset's own metric, if that is known without preparing it."""
    if found := find_prepared(dataset, config):
        return found.record.scoring.metric
    from segdata.preparing.registry import find_builder

    return getattr(find_builder(dataset), "METRIC", None)
