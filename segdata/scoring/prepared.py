"""What a prepared dataset decides about the metric that scores it."""

from collections.abc import Mapping
from typing import Any

from segdata.errors import UsageError
from segdata.opening import find_prepared, open_prepared, why_unscorable
from segdata.store.reading import Prepared


def open_for_scoring(dataset: str, config: str | None, split: str | None = None) -> Prepared:
    """Prepared on first use. A split that has no masks is refused before anything is downloaded."""
    if split is not None:
        data = find_prepared(dataset, config)
        held = data.record.splits.get(split) if data else None
        # The builder is slow to import, so it is asked only if the store lacks the masks.
        if held is None or not held.masks:
            reason = why_unscorable(dataset, split)
            if reason or held:
                raise UsageError(reason or f"The split {split} of {dataset} has no masks to score against.")
    return open_prepared(dataset, config, for_scoring=True)


def options_for_dataset(data: Prepared, metric: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options with the dataset's labels and, for its own metric, the options that it fixes."""
    options = {name: value for name, value in given.items() if value is not None}
    if metric == data.record.scoring.metric:
        for name, value in data.record.scoring.options.items():
            if options.setdefault(name, value) != value:
                raise UsageError(f"{data.name} has {name} {value}, and not {options[name]}.")
    return options | {"dataset_labels": data.record.labels}
