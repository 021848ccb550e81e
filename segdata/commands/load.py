"""x"""

from typing import Any

from segdata.errors import warn
from segdata.opening import open_prepared


def load(dataset: str, config: str | None = None, split: str | None = None, streaming: bool = False) -> Any:
    """What `load_dataset("segdata/<dataset>")` gives, from any folder. It prepares on first use."""
    import datasets

    data = open_prepared(dataset, config)
    # Reading it all twice would undo the point of streaming.
    if not streaming:
        data.verify()
    if not any(held.photos for held in data.record.splits.values()):
        warn(f"{dataset} was prepared with masks only, so `image` is null. Prepare it again with its photos.")
    return datasets.load_dataset(str(data.folder), data.config, split=split, streaming=streaming)
