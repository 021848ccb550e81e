"""Write a dataset's split by city or area to a file."""

from typing import Annotated, Any

from segdata.errors import UsageError
from segdata.files.output import write_whole
from segdata.opening import open_prepared
from segdata.options import REQUIRED_FLAG, PathLike
from segdata.splits.disjoint import Disjoint
from segdata.splits.saved import BASIS, split_to_json
from segdata.store.reading import Prepared


def save_split(dataset: str, out: Annotated[PathLike, REQUIRED_FLAG], config: str | None = None) -> dict[str, Any]:
    """Write each tile's split and its city or area, for `prepare --split-file`."""
    data = open_prepared(dataset, config)
    path = write_whole(out, stored_split(data))
    rows = {split: held.rows for split, held in data.record.splits.items()}
    return {"dataset": dataset, "config": data.config, "path": str(path), "rows": rows}


def stored_split(data: Prepared) -> str:
    unit = data.record.scoring.unit
    basis = next((note for note in data.record.notes if note.startswith(BASIS)), None)
    if unit is None or basis is None:
        raise UsageError(f"{data.name} {data.config} is not split by city or area, so it has no split to save.")
    splits, groups = {}, {}
    for split in data.record.splits:
        for row in data.rows(split, ["id", unit]):
            splits[row["id"]], groups[row["id"]] = split, row[unit]
    return split_to_json(Disjoint(unit, basis.removeprefix(BASIS).removesuffix("."), splits, groups))


def render(result: dict[str, Any]) -> str:
    sizes = ", ".join(f"{rows:,} {split}" for split, rows in result["rows"].items())
    return f"Wrote {result['config']} ({sizes}) to {result['path']}\nPrepare it again with --split-file."
