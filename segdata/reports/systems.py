"""The results of several systems, sorted into the rows and columns of one table, with their spread and paired tests."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from segdata.errors import DataError, UsageError, listing, require_choice
from segdata.metrics.comparison import compare_scored
from segdata.metrics.groups import Result
from segdata.metrics.rows import by_shots, folds_if_partial
from segdata.metrics.signature import conflicts, fields_of, sign
from segdata.metrics.summary import Scored, add_intervals
from segdata.reports.remarks import benchmark_name
from segdata.reports.score_tables import shown_intervals

Spread = Literal["deviation", "interval", "none"]
SIGNIFICANCE = 0.05


class Cell(TypedDict):
    """One score of one system. Scores are fractions."""

    system: str
    published: bool
    metric: str
    dataset: str | None
    shots: int | None
    score: str
    value: float
    # Over the seeds of episodes. A cell has this, an interval, or neither.
    deviation: float | None
    interval: list[float | None] | None
    best: bool
    # Of the paired test against the baseline, before and after Holm's correction over the whole table.
    p_value: float | None
    holm_p_value: float | None


class Benchmark(NamedTuple):
    metric: str
    dataset: str | None
    # With the config and the split.
    name: str


@dataclass
class Block:
    """Neighbouring columns: the scores of one benchmark at one shot count, which is 0 for plain images."""

    benchmark: Benchmark
    shots: int
    # By system: its result, with the rows of this shot count alone.
    results: dict[str, Scored] = field(default_factory=dict)

    @property
    def titles(self) -> dict[str, str]:
        """Of the scores that any system has, by key."""
        return {key: title for scored in self.results.values() for key, title in scored.metric.titles.items()}


@dataclass
class Column:
    block: Block
    key: str
    # By system. One that lacks this score has no cell.
    cells: dict[str, Cell] = field(default_factory=dict)
    published: dict[str, Cell] = field(default_factory=dict)


def arrange(systems: Sequence[tuple[str, Scored]]) -> list[Block]:
    """Benchmarks in the order given, each by shot count. Results that would share a column must compare."""
    benchmarks = _by_episodes(systems, _benchmarks(systems))
    blocks: dict[Benchmark, dict[int, Block]] = {benchmark: {} for benchmark in benchmarks}
    for benchmark, (name, scored) in zip(benchmarks, systems, strict=True):
        for shots in by_shots(scored.rows):
            _add(blocks[benchmark].setdefault(shots, Block(benchmark, shots)), name, _narrowed(scored, shots))
    return [by_count[shots] for by_count in blocks.values() for shots in sorted(by_count)]


def fill(blocks: Sequence[Block], keys: Sequence[str], baseline: str | None, spread: Spread | None) -> list[Column]:
    """The columns of these scores, or of the default ones, with every cell measured, tested and ranked."""
    known = dict.fromkeys(key for block in blocks for key in block.titles)
    for key in keys:
        require_choice("score", key, [*known, "all"])
    columns = []
    for block in blocks:
        chosen = [Column(block, key) for key in _chosen_keys(block, keys, alone=len(blocks) == 1)]
        if chosen:
            _measure(block, chosen, spread)
            _add_published(block, chosen)
            if baseline in block.results:
                _test(block, chosen, baseline)
        columns += chosen
    for column in columns:
        _mark_best([*column.cells.values(), *column.published.values()])
    tested = [cell for column in columns for cell in column.cells.values() if cell["p_value"] is not None]
    for cell, corrected in zip(tested, holm([cell["p_value"] for cell in tested]), strict=True):
        cell["holm_p_value"] = corrected
    return columns


def holm(p_values: Sequence[float | None]) -> list[float]:
    """Holm's (1979) correction: the smallest of n p-values times n, the next times n - 1, and never decreasing."""
    raw = np.array(p_values, float)
    order = np.argsort(raw, kind="stable")
    corrected = np.empty_like(raw)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return np.minimum(corrected, 1).tolist()


def differs(cell: Cell) -> bool:
    """Whether the difference from the baseline holds after Holm's correction."""
    return cell["holm_p_value"] is not None and cell["holm_p_value"] < SIGNIFICANCE


def section_of(scores: Result, shots: int) -> Result:
    """The part of a result, a comparison or a published entry that is of this shot count. It may be empty."""
    return scores.get("by_shots", {}).get(str(shots), {}) if shots else scores


def _benchmarks(systems: Sequence[tuple[str, Scored]]) -> list[Benchmark]:
    """What each result is of.

    Results with the same references are of one benchmark, as bare arrays name no dataset and colleagues give theirs
    different names. Other results that name none are meant to be of one too, unless a system has several of them.
    """
    named: dict[tuple[str, str], Benchmark] = {}
    for _, scored in systems:
        if dataset := scored.result["dataset"]:
            benchmark = Benchmark(scored.result["metric"], dataset, benchmark_name(scored.result))
            named.setdefault(_identity(scored), benchmark)
    unnamed = {(name, _identity(scored)) for name, scored in systems if _identity(scored) not in named}
    several_unnamed = len({name for name, _ in unnamed}) < len(unnamed)

    def benchmark_of(scored: Scored) -> Benchmark:
        metric, references = _identity(scored)
        name = f"references {references[:8]}" if several_unnamed else benchmark_name(scored.result)
        return named.get((metric, references), Benchmark(metric, None, name))

    return [benchmark_of(scored) for _, scored in systems]


def _by_episodes(systems: Sequence[tuple[str, Scored]], benchmarks: Sequence[Benchmark]) -> list[Benchmark]:
    """Where one system was scored on a benchmark under several protocols or on several folds, each is a benchmark."""
    kinds = [_kind_of_episodes(scored) for _, scored in systems]
    of_system = defaultdict(set)
    for (name, _), benchmark, kind in zip(systems, benchmarks, kinds, strict=True):
        of_system[name, benchmark].add(kind)
    divided = {benchmark for (_, benchmark), held in of_system.items() if len(held) > 1}

    def named(benchmark: Benchmark, kind: tuple[str, str]) -> Benchmark:
        others = [other for of, other in zip(benchmarks, kinds, strict=True) if of == benchmark]
        telling = [part for at, part in enumerate(kind) if any(other[at] != part for other in others)]
        dataset = [benchmark.name] if len(set(benchmarks)) > 1 else []
        return benchmark._replace(name=", ".join(dataset + telling))

    return [named(each, kind) if each in divided else each for each, kind in zip(benchmarks, kinds, strict=True)]


def _kind_of_episodes(scored: Scored) -> tuple[str, str]:
    """The protocol and the folds, for a heading, in which the start of a digest is enough."""
    protocol = re.sub(r"(@\w{4})\w+", r"\1", scored.provenance.protocol or "images")
    return protocol, folds_if_partial(scored.provenance, scored.rows) or "all folds"


def _identity(scored: Scored) -> tuple[str, str]:
    """The metric, and the digest of the references."""
    return scored.result["metric"], fields_of(scored.result["signature"])["references"]


def _narrowed(scored: Scored, shots: int) -> Scored:
    """As if only this shot count had been scored, so that it compares whatever other counts a run had."""
    if not shots:
        return scored
    rows = by_shots(scored.rows)[shots]
    episodes = fields_of(sign(scored.metric, scored.provenance, rows, None))["episodes"]
    fields = fields_of(scored.result["signature"]) | {"episodes": episodes}
    signature = "|".join(f"{key}:{value}" for key, value in fields.items())
    return replace(scored, rows=rows, result=scored.result | {"signature": signature})


def _add(block: Block, name: str, scored: Scored) -> None:
    if name in block.results:
        raise UsageError(
            f"Two results named {name!r} are of the same benchmark, and would share a cell. "
            "Give each its own name with --names."
        )
    for other_name, other in block.results.items():
        if found := conflicts(other.result["signature"], scored.result["signature"]):
            message = f"{other_name} and {name} cannot share a column, as their signatures differ in{listing(found)}"
            if _kind_of_episodes(other) != _kind_of_episodes(scored):
                message += "\nTo set one system's protocols or folds side by side, give them the same --names."
            raise DataError(message)
    block.results[name] = scored


def _chosen_keys(block: Block, keys: Sequence[str], alone: bool) -> list[str]:
    if "all" in keys or (alone and not keys):
        return list(block.titles)
    if keys:
        return [key for key in dict.fromkeys(keys) if key in block.titles]
    # Beside other blocks there is room for the metric's first two scores, and the first of each further group.
    leading = list(block.titles)[:2]
    leading += [next(iter(group.TITLES)) for scored in block.results.values() for group in scored.metric.added]
    return list(dict.fromkeys(leading))


def _measure(block: Block, columns: Sequence[Column], spread: Spread | None) -> None:
    for name, scored in block.results.items():
        section = section_of(scored.result, block.shots)
        has_seeds = len(section.get("per_seed", ())) > 1
        deviations = section["std"] if has_seeds and spread in (None, "deviation") else {}
        wants_intervals = spread == "interval" or (spread is None and not has_seeds)
        if wants_intervals:
            add_intervals(scored)
        intervals = shown_intervals(section) if wants_intervals else {}
        for column in columns:
            if (value := section.get(column.key)) is not None:
                cell = column.cells[name] = _cell(name, column, value, published=False)
                cell["deviation"], cell["interval"] = deviations.get(column.key), intervals.get(column.key)


def _add_published(block: Block, columns: Sequence[Column]) -> None:
    """A result lists only the published figures that are of its data, protocol and definitions."""
    for scored in block.results.values():
        for entry in scored.result.get("published", []):
            for column in columns:
                if (value := section_of(entry["scores"], block.shots).get(column.key)) is not None:
                    column.published[entry["system"]] = _cell(entry["system"], column, value, published=True)


def _test(block: Block, columns: Sequence[Column], baseline: str) -> None:
    for name, scored in block.results.items():
        if name == baseline:
            continue
        differences = section_of(compare_scored(block.results[baseline], scored), block.shots)
        for column in columns:
            if name in column.cells and column.key in differences:
                column.cells[name]["p_value"] = differences[column.key]["p_value"]


def _mark_best(cells: Sequence[Cell]) -> None:
    """Values that are printed alike are equally best. A value with no rival is not."""
    printed = [round(100 * cell["value"], 2) for cell in cells]
    for cell, value in zip(cells, printed, strict=True):
        cell["best"] = len(cells) > 1 and value == max(printed)


def _cell(system: str, column: Column, value: float, published: bool) -> Cell:
    benchmark = column.block.benchmark
    return Cell(
        system=system,
        published=published,
        metric=benchmark.metric,
        dataset=benchmark.dataset,
        shots=column.block.shots or None,
        score=column.key,
        value=value,
        deviation=None,
        interval=None,
        best=False,
        p_value=None,
        holm_p_value=None,
    )
