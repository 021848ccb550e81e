"""The names of a dataset's classes."""

from segdata.common.workers import Workers
from segdata.errors import UsageError
from segdata.files.http import DownloadError
from segdata.files.tree import Sources
from segdata.masks.label_files import LABEL_SETS, read_labels
from segdata.options import make_options
from segdata.preparing.plan import Job
from segdata.preparing.registry import find_builder
from segdata.store.reading import find_prepared


def class_names(dataset: str, config: str | None = None) -> list[str]:
    """Give plain, distinct names of the classes, fit for a prompt. It needs no photos or masks.

    Args:
        dataset: A name from `segdata list`, or of a set of labels such as `ade20k`.
        config: Which of the dataset's configs.

    Returns:
        The names by class index, which is what a prepared mask holds.

    Examples:
        >>> segdata.class_names("voc")[:3]
        ['background', 'aeroplane', 'bicycle']
    """
    data = find_prepared(dataset, config)
    if data is None and dataset in LABEL_SETS:
        return list(read_labels(dataset).names)
    builder = find_builder(dataset)
    if data is not None:
        return builder.plain_names(data.record.labels)
    with Sources([]) as sources:
        options = make_options(builder.OPTIONS, {})
        job = Job(builder.NAME, dataset, builder.resolve_config(config), [], options, sources, Workers())
        try:
            labels = builder.find_labels(job)
        except DownloadError as error:  # its own advice is --source, which only `prepare` takes
            raise DownloadError(
                f"Could not download the class names of {dataset}: {error.reason}. Try again later, or first prepare "
                f"that config from files that you hold: see `segdata prepare {dataset} --help`."
            ) from None
    if labels is None:
        raise UsageError(f"The classes of {dataset} are known once it is prepared. Run `segdata prepare` on it first.")
    return builder.plain_names(labels)
