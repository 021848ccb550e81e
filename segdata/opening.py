"""Getting at prepared datasets: `load`, `list` and `remove`."""

from segdata.common.workers import Workers
from segdata.errors import DataError, say
from segdata.store.paths import dataset_folder
from segdata.store.reading import Prepared, read_manifest


def find_prepared(dataset: str, config: str | None = None) -> Prepared | None:
    manifest = read_manifest(dataset)
    if manifest is None or (config or manifest.default_config) not in manifest.configs:
        return None
    return Prepared(dataset_folder(dataset), manifest, config or manifest.default_config)


def open_prepared(dataset: str, config: str | None = None, for_scoring: bool = False) -> Prepared:
    """A config from the store. It is prepared on first use, and never rebuilt."""
    if found := find_prepared(dataset, config):
        return found
    # Imported here as they bring in `datasets`, which takes longer than most scoring.
    from segdata.preparing.builder import unmade_config
    from segdata.preparing.building import prepare_unlinked
    from segdata.preparing.registry import find_builder

    builder = find_builder(dataset)
    wanted = builder.resolve_config(config)
    if not (read_manifest(dataset) and (builder.JOINT_CONFIGS or dataset != builder.NAME)):
        say(f"Preparing {dataset}{f' {wanted}' * (len(builder.CONFIGS) > 1 and bool(wanted))} for its first use.")
        options = builder.SCORING_OPTIONS if for_scoring else {}
        prepare_unlinked(dataset, config, None, None, None, False, Workers(), options)
    if found := find_prepared(dataset, config):
        return found
    manifest = read_manifest(dataset)
    raise DataError(unmade_config(dataset, config or "default", manifest.configs if manifest else {}))
