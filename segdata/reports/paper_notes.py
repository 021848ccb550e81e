"""The notes under a table for a paper."""

from collections.abc import Sequence
from typing import Any

from segdata.metrics.signature import UNKNOWN, fields_of
from segdata.metrics.summary import Scored
from segdata.metrics.uncertainty import RESAMPLES
from segdata.reports.remarks import benchmark_name, describe_system, group_remarks, title
from segdata.reports.systems import SIGNIFICANCE, Cell, Column, differs, section_of


def legend(columns: Sequence[Column], baseline: str | None, with_marks: bool) -> str:
    """What the numbers mean, and the bold type and the dagger in a format that has them."""
    sentences = ["Scores are percentages."]
    several_benchmarks = len({column.block.benchmark.name for column in columns}) > 1
    for column in columns:
        for name, cell in column.cells.items():
            scored = column.block.results[name]
            section = section_of(scored.result, column.block.shots)
            if cell["deviation"] is not None:
                sign, seeds = "±" if with_marks else "SD", len(section["per_seed"])
                sentences.append(f"{sign} is the standard deviation over {seeds} seeds of the episodes.")
            if cell["interval"] is not None:
                basis = section["interval_basis"]
                benchmark = column.block.benchmark.name
                sentences.append(f"For {benchmark}: {basis['note']}" if several_benchmarks else basis["note"])
    cells = [cell for column in columns for cell in (*column.cells.values(), *column.published.values())]
    if with_marks and any(cell["best"] for cell in cells):
        sentences.append("The best of each column is in bold.")
    if tested := [cell for cell in cells if cell["p_value"] is not None]:
        sentences.append(_about_tests(tested, baseline, with_marks))
    for block in (column.block for column in columns):
        if baseline is not None and baseline not in block.results:
            sentences.append(f"Nothing is tested in the columns where {baseline} has no result.")
    return " ".join(dict.fromkeys(sentences))


def provenance(systems: Sequence[tuple[str, Scored]]) -> list[str]:
    """A note for each benchmark: what was scored, what holds for all its results, and then what holds for only some."""
    by_benchmark: dict[tuple[str | None, ...], list[tuple[str, Scored]]] = {}
    # A result that names no dataset joins the one whose references it has, as it does in the columns.
    named = {_measured(scored): scored.result for _, scored in systems if scored.result["dataset"]}

    def naming(scored: Scored) -> dict[str, Any]:
        return scored.result if scored.result["dataset"] else named.get(_measured(scored), scored.result)

    for name, scored in systems:
        key = (scored.metric.NAME, benchmark_name(naming(scored)), scored.provenance.protocol)
        by_benchmark.setdefault(key, []).append((name, scored))
    notes = []
    for results in by_benchmark.values():
        said = [(name, _remarks(scored)) for name, scored in results]
        shared = [remark for remark in said[0][1] if all(remark in remarks for _, remarks in said)]
        titles = [f"{title(naming(scored))}." for _, scored in results]
        own = [f"{name}: {remark}" for name, remarks in said for remark in remarks if remark not in shared]
        notes.append(" ".join(dict.fromkeys([*titles, *shared, *own])))
    return notes


def signatures(systems: Sequence[tuple[str, Scored]]) -> list[str]:
    """The results' signatures, without those whose known fields another holds too."""
    fields = {scored.result["signature"]: _known_fields(scored.result["signature"]) for _, scored in systems}
    return [signature for signature, own in fields.items() if not any(own < other for other in fields.values())]


def _known_fields(signature: str) -> set[tuple[str, str]]:
    return {(key, value) for key, value in fields_of(signature).items() if value != UNKNOWN}


def _measured(scored: Scored) -> tuple[str | None, ...]:
    return scored.metric.NAME, fields_of(scored.result["signature"])["references"], scored.provenance.protocol


def _remarks(scored: Scored) -> list[str]:
    remarks = [*scored.result["caveats"], *group_remarks(scored.result)]
    if settings := describe_system(scored.result["system"]):
        remarks.append(f"Scored with {settings}.")
    return remarks


def _about_tests(tested: Sequence[Cell], baseline: str | None, with_marks: bool) -> str:
    if not with_marks:
        claim = f"p is of the difference from {baseline}"
    elif any(map(differs, tested)):
        claim = f"† marks a difference from {baseline} with p below {SIGNIFICANCE}"
    else:
        claim = f"No difference from {baseline} has p below {SIGNIFICANCE}"
    sentence = f"{claim} (paired permutation test, with Holm's correction for {len(tested)} in the table)."
    # The smallest p-value that the resamples can give is 1 / (RESAMPLES + 1).
    if len(tested) / (RESAMPLES + 1) >= SIGNIFICANCE:
        sentence += " That is too many for any to pass: choose fewer columns."
    return sentence
