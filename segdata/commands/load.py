"""A prepared dataset as `datasets` gives it."""

from typing import Any

from segdata.errors import warn
from segdata.opening import open_prepared


def load(dataset: str, config: str | None = None, split: str | None = None, streaming: bool = False) -> Any:
    """Give what `load_dataset("segdata/<dataset>")` gives, from any folder. A dataset is prepared on first use.

    Args:
        dataset: A name from `segdata list`.
        config: Which of its configs.
        split: One split, in place of all.
        streaming: Read the rows as they are asked for, with no second copy in the cache of `datasets`.

    Returns:
        A `DatasetDict`, or a `Dataset` if a split is named. With `streaming`, their iterable kinds.

    Examples:
        >>> segdata.load("walls", split="test")[0].keys()
        dict_keys(['id', 'image', 'mask'])
    """
    import datasets

    data = open_prepared(dataset, config)
    # Reading it all twice would undo the point of streaming.
    if not streaming:
        data.verify()
    if not any(held.photos for held in data.record.splits.values()):
        warn(f"{dataset} was prepared with masks only, so `image` is null. Prepare it again with its photos.")
    return datasets.load_dataset(str(data.folder), data.config, split=split, streaming=streaming)
