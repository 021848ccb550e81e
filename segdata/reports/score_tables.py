"""The tables of a result, for the terminal, a paper and the report alike."""

from typing import Any

from segdata.common.tables import View
from segdata.metrics.registry import find_metric, groups_of, titles_of
from segdata.metrics.summary import Scored
from segdata.reports.formats import Figure, Table, as_text, percent, span, whole

Result = dict[str, Any]


def sections(result: Result) -> dict[str, Result]:
    """The scores by shot count, or under "" when there are no episodes."""
    return (
        {f"{shots}-shot": part for shots, part in result["by_shots"].items()} if "by_shots" in result else {"": result}
    )


def title(result: Result) -> str:
    config = None if result["config"] == "default" else result["config"]
    where = " ".join(filter(None, [result["dataset"], config, result["split"]])) or "the given references"
    episodes = f", {result['episodes']:,} {result['protocol']} episodes" if "episodes" in result else ""
    partial = " (INCOMPLETE: not the whole benchmark)" if result["complete"] is False else ""
    return f"{result['metric']} on {where}: {result['images']:,} images{episodes}{partial}"


def describe_system(system: Result) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return f"({describe_system(value)})"
        return " + ".join(map(shown, value)) or "none" if isinstance(value, list) else str(value)

    return "; ".join(f"{key.replace('_', ' ')}: {shown(value)}" for key, value in system.items() if value is not None)


def remarks(result: Result) -> list[str]:
    """What a reader must know besides the figures."""
    lines = list(
        dict.fromkeys(part["interval_basis"]["note"] for part in sections(result).values() if "interval_basis" in part)
    )
    lines += result["caveats"]
    if "system_differences" in result:
        a, b = (
            describe_system({key: side.get(key) for key in result["system_differences"]}) or "the default"
            for side in result["system"].values()
        )
        lines += (
            [f"The systems differ in how they were scored: A with {a}, B with {b}."]
            if result["system_differences"]
            else []
        )
    elif describe_system(result["system"]):
        lines.append(f"Scored with {describe_system(result['system'])}.")
    if result.get("extra_files"):
        lines.append(f"Files that were not scored, as they match no reference: {result['extra_files']:,}.")
    return lines


def terminal_text(result: Result, tables: dict[str, Table]) -> str:
    shown = [f"{heading}\n{as_text(table)}".lstrip("\n") for heading, table in tables.items()]
    return "\n\n".join([title(result), *shown, "\n".join([*remarks(result), f"Signature: {result['signature']}"])])


def published_beside(result: Result, published: list[Result]) -> list[Result]:
    """The published figures for the same data, protocol and definitions."""
    stated = result | result["system"]
    return [
        {"system": entry["system"], "scores": entry["scores"]}
        for entry in published
        if result["complete"]
        and all(stated.get(key) == value for key, value in entry["when"].items())
        and sections(entry["scores"]).keys() & sections(result).keys()
    ]


def score_table(result: Result) -> Table:
    """A line for each score."""
    header, columns = ["Score (%)"], []
    labels = titles_of(result)
    for name, part in sections(result).items():
        header.append(name or "Value")
        columns.append([percent(part[key]) for key in labels])
        if "std" in part:
            header.append("SD over seeds")
            columns.append([percent(part["std"][key]) for key in labels])
        if "intervals" in part:
            header.append(interval_label(part))
            columns.append([span(part["intervals"][key]) for key in labels])
    return Table(header, list(zip(labels.values(), *columns, strict=True)))


def interval_label(part: Result) -> str:
    return "95% interval" if part["interval_basis"]["method"] == "bootstrap" else "Range"


def breakdowns(result: Result) -> dict[str, Table]:
    """The further tables that the result has, by title."""
    labels = titles_of(result)
    tables = {}
    if published := _published_rows(result, labels):
        keys = [key for key in labels if any(key in scores for _, scores in published)]
        rows = [[name, *(percent(scores.get(key)) for key in keys)] for name, scores in published]
        tables["Published, for the same data, protocol and definition"] = Table(
            ["System", *map(labels.__getitem__, keys)], rows
        )
    for name, part in sections(result).items():
        for column, groups in group_scores(part).items():
            rows = [
                [group, whole(held["images"]), *(percent(held[key]) for key in labels)]
                for group, held in groups.items()
            ]
            tables[f"By {column} {name}".strip()] = Table([column.capitalize(), "Images", *labels.values()], rows)
        for view in declared_views(part, result):
            if isinstance(view, Table):
                tables[f"{view.title} {name}".strip()] = view
    return tables


def declared_views(part: Result, result: Result) -> list[View]:
    return [view for group in groups_of(result) for view in group.views(part, result)]


def group_scores(part: Result) -> dict[str, Result]:
    """Such as {"city": {"Tempe": scores}}."""
    return {
        key[4:]: held
        for key, held in part.items()
        if key.startswith("per_") and isinstance(held, dict) and all("images" in scores for scores in held.values())
    }


def paper_table(result: Result) -> Table:
    """A line for each shot count and group, with each bound of an interval on a line of its own."""
    labels = titles_of(result)
    lines: list[tuple[str, Result]] = []
    for name, part in sections(result).items():
        lines.append((name or "all", part))
        for end, side in enumerate(("low", "high") if "intervals" in part else ()):
            lines.append(
                (
                    f"{name} {interval_label(part)}, {side}".strip(),
                    {key: ends[end] for key, ends in part["intervals"].items()},
                )
            )
        lines += [
            (f"{name} {group}".strip(), held)
            for groups in group_scores(part).values()
            for group, held in groups.items()
        ]
    lines += [(f"{name} (published)", scores) for name, scores in _published_rows(result, labels)]
    rows = [[name, *(percent(scores.get(key)) for key in labels)] for name, scores in lines]
    return Table(["Scores (%)", *labels.values()], rows, _footer(result))


def image_table(scored: Scored) -> Table:
    metric, rows = scored.metric, sorted(scored.rows, key=lambda row: row.key or "")
    grouped = any(row.group is not None for row in rows)
    lines = [
        [row.key or "", *[row.group or ""] * grouped, percent(None if value != value else value)]
        for row, value in zip(rows, metric.image_scores(rows), strict=True)
    ]
    header = ["id", *[scored.provenance.group or metric.GROUP] * grouped, f"{metric.IMAGE_SCORE} (%)"]
    return Table(header, lines, _footer(scored.result))


def comparison_tables(result: Result) -> dict[str, Table]:
    metric = find_metric(result["metric"])
    tables = {}
    for name, part in sections(result).items():
        rows = [
            [label, *_pair_cells(part[key]), span(part[key]["interval"], "+"), _chance(part[key]["p_value"])]
            for key, label in titles_of(result).items()
        ]
        tables[name] = Table(["Score (%)", "A", "B", "B - A", interval_label(part), "p"], rows)
        if movers := [[image["id"], *_pair_cells(image)] for image in part["gained"] + part["lost"][::-1]]:
            tables[f"Gained and lost most {name}".strip()] = Table(
                [f"{metric.IMAGE_SCORE} (%)", "A", "B", "B - A"], movers
            )
    return tables


def _pair_cells(held: Result) -> list[Figure]:
    return [percent(held["a"]), percent(held["b"]), percent(held["difference"], "+")]


def _chance(value: float | None) -> Figure:
    return Figure("" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}")


def _published_rows(result: Result, labels: dict[str, str]) -> list[tuple[str, Result]]:
    return [
        (f"{entry['system']} {name}".strip(), scores)
        for entry in result.get("published", [])
        for name, scores in sections(entry["scores"]).items()
        if name in sections(result) and scores.keys() & labels.keys()
    ]


def _footer(result: Result) -> list[str]:
    return [f"{title(result)}.", *remarks(result), f"Signature: {result['signature']}"]
