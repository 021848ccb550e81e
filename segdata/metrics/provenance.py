"""Where the references of a prepared dataset come from, for the result and its signature."""

from segdata.metrics.rows import Provenance
from segdata.metrics.signature import OWN_DATA
from segdata.store.reading import Prepared


def provenance_of(
    data: Prepared, split: str, pairs: int, protocol: str | None = None, fold_sizes: list[int] | None = None
) -> Provenance:
    """`pairs` is how many a whole run scores for each seed. Episodes that have folds give each fold's number too."""
    record, scoring = data.record, data.record.scoring
    caveats = list(record.caveats)
    if stale := data.stale_warning():
        caveats.append(stale)
    # A user's own data under a benchmark's name must not pass for the benchmark.
    passes_for_benchmark = record.own_data and data.name == data.manifest.builder
    return Provenance(
        dataset=OWN_DATA if passes_for_benchmark else data.name,
        config=data.config,
        split=split,
        recipe=record.recipe,
        protocol=protocol,
        complete=record.complete,
        pairs=pairs,
        group=scoring.group,
        unit=scoring.unit,
        caveats=caveats,
        own_data=record.own_data,
        class_names=list(record.labels.names),
        # They hold for the dataset's own metric, whatever keys another one shares with it.
        published=[entry | {"when": entry["when"] | {"metric": scoring.metric}} for entry in scoring.published],
        fold_sizes=fold_sizes or [],
    )
