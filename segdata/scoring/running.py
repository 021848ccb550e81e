"""One run of scoring over files, as `score` and `compare` both need it."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from segdata.common.workers import Workers
from segdata.errors import UsageError
from segdata.files.entries import Entry
from segdata.files.layouts import FilesById, PassedOver, find_by_id, masks_by_id
from segdata.files.layouts.patterns import id_in
from segdata.files.output import check_outputs
from segdata.files.tree import Sources
from segdata.metrics.groups import Pair
from segdata.metrics.pairs import read_pair
from segdata.metrics.registry import find_metric
from segdata.metrics.rows import Row, grouped
from segdata.metrics.summary import Scored, summarize
from segdata.options import PathLike, Paths, flag
from segdata.scoring.files import FileCounter, count_files, loaded, pairing_faults
from segdata.scoring.ground import may_need_ground, vector_references
from segdata.scoring.outputs import option_files, paths_among
from segdata.scoring.references import LazyMask, References, from_episodes, from_files, from_split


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


@dataclass
class Run:
    """A result, with the files that it was counted from."""

    scored: Scored
    references: References
    # The prediction's file, by id or episode id.
    files: Mapping[str, Entry | LazyMask]

    def pairs(self, rows: Sequence[Row]) -> dict[str, Pair]:
        """The masks of some rows, read again, by the row's key."""
        counter = FileCounter(self.scored.metric, self.references.episode_masks)
        by_id = grouped(rows, lambda row: row.id)
        pairs = {}
        for reference in self.references:
            for row in by_id.get(reference.id, []):
                read = counter.read(reference, row.episode.target if row.episode else None)
                pairs[str(row.key)] = read_pair(counter.metric, loaded(self.files[str(row.key)]), read)
        return pairs


def score_files(
    stack: ExitStack,
    predictions: Paths,
    request: Request,
    options: Mapping[str, Any],
    workers: Workers,
    *,
    intervals: bool,
    outputs: Mapping[str, PathLike | None] | None,
) -> Run:
    """Score a folder or an archive. Its files can be read until `stack` is closed.

    `outputs` are the files that the caller will write, by option. They are checked before any mask is read.
    None says that this is one of two runs with the same options, so that no option may write a file.
    """
    _check_request(request)
    sources = stack.enter_context(Sources(predictions))
    inputs: list[PathLike | Entry] = [*sources.paths, *sources.files, *request.listed_files()]
    # Before a dataset is prepared for its first use, which may take long.
    check_outputs(outputs or {}, inputs)
    reference_sources = None if request.references is None else stack.enter_context(Sources(request.references))
    vectors = vector_references(reference_sources, sources, request.pattern, request.label_field, request.clip)
    if reference_sources is not None:
        inputs += [*reference_sources.paths, *reference_sources.files]
        masks = (
            vectors.found
            if vectors
            else masks_by_id(
                reference_sources, request.reference_pattern, predictions=sources, prediction_pattern=request.pattern
            )
        )
        everything = from_files(masks, str(request.metric))
    elif request.episodes is not None:
        everything = from_episodes(request.episodes, request.dataset, request.config, request.split, request.metric)
    else:
        everything = from_split(str(request.dataset), request.config, request.split, request.metric)
    references = everything.narrowed(request.subset, request.exclude)

    kind = find_metric(references.metric)
    given = references.metric_options(options)
    option_outputs, option_inputs = option_files(kind, given)
    if outputs is None and option_outputs:
        option = flag(next(iter(option_outputs)))
        raise UsageError(f"Both systems would write to the file of {option}. Use `segdata score {option}` on each.")
    if outputs := {name: path for name, path in {**(outputs or {}), **option_outputs}.items() if path is not None}:
        of_dataset = references.data.files() if references.data else []
        check_outputs(outputs, [*inputs, *option_inputs, *of_dataset])
    beside, accounted_for = kind.options_beside(sources.files, given)
    metric = kind(**given | beside)

    found = find_by_id(sources, references.keys(), request.pattern, references=references.found.files.values())
    paired = None
    if vectors is not None:
        paired = vectors.pair(stack, references, found, metric)
    elif may_need_ground(references, found):
        from segdata.scoring.ground_masks import pair_by_ground

        paired = pair_by_ground(stack, references, everything.wanted, found, sources, request.pattern)

    files: Mapping[str, Entry | LazyMask] = found.files
    unpaired = pairing_faults(found, len(references.keys()))
    if paired is not None:
        references, files, unpaired = paired.references, paired.predictions, []
        accounted_for = [*accounted_for, *paired.files]
    rows = count_files(metric, references, files, unpaired, workers)
    scored = summarize(metric, references.provenance, rows, intervals)
    scored.result |= _how_files_were_read(found, everything, accounted_for)
    if paired is not None:
        scored.result["notes"] += paired.notes
        scored.result["caveats"] += paired.caveats
        scored.result["system"] |= paired.system
    return Run(scored, references, files)


def _how_files_were_read(found: FilesById, references: References, accounted_for: list[Entry]) -> dict[str, Any]:
    """The keys `extra_files` and `notes`. Where one folder holds both sides, neither has passed over the other."""
    used = {entry.path for entry in (*found.files.values(), *references.found.files.values(), *accounted_for)}
    left_out = set(references.keys()) - found.files.keys()

    def unused(side: FilesById) -> FilesById:
        passed_over = PassedOver()
        for reason, entries in side.passed_over.by_reason.items():
            for entry in entries:
                if entry.path in used:
                    continue
                is_left_out = side is found and id_in(entry, side.pattern) in left_out
                passed_over.add("of images that were left out" if is_left_out else reason, entry)
        return replace(side, passed_over=passed_over)

    predictions = unused(found)
    notes = [*unused(references.found).notes("references"), *predictions.notes("predictions")]
    return {"extra_files": len(predictions.passed_over), "notes": list(dict.fromkeys(notes))}


def _check_request(request: Request) -> None:
    of_dataset = (request.dataset, request.config, request.split, request.episodes)
    if request.references is None:
        if request.dataset is None and request.episodes is None:
            raise UsageError("Say what to score against: --dataset, or --references with --metric.")
        if request.reference_pattern is not None:
            raise UsageError("--reference-pattern goes with --references.")
    elif any(given is not None for given in of_dataset):
        raise UsageError("--references goes with --metric, and not with --dataset, --config, --split or --episodes.")
    elif request.metric is None:
        raise UsageError("--references needs --metric. `segdata list` shows the metrics.")
