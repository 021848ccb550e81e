"""Make ./segdata/<name> for load_dataset and evaluate.load."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from segdata.errors import DataError, listing, require_choice
from segdata.store.links import link_dataset, link_script
from segdata.store.paths import PACKAGE, prepared_names


def metric_scripts() -> dict[str, Path]:
    return {script.stem: script for script in sorted((PACKAGE / "scoring" / "scripts").glob("*_eval.py"))}


def metric_path(metric: str) -> str:
    """What to give `evaluate.load`, from any folder. It never leads to the Hub."""
    require_choice("metric", metric, metric_scripts())
    return str(metric_scripts()[metric])


def link() -> dict[str, Any]:
    """Make ./segdata/<name> for each prepared dataset and each metric, leaving other files alone."""
    makers: list[Callable[[], Path]] = [partial(link_dataset, name) for name in prepared_names()]
    makers += [partial(link_script, script) for script in metric_scripts().values()]
    links, faults = [], []
    for make in makers:
        try:
            links.append(f"segdata/{make().name}")
        except DataError as error:
            faults.append(str(error))
        except OSError as error:
            faults.append(f"{error}. Run `segdata link` in a folder where ./segdata/ can be made.")
    if faults:
        raise DataError(f"Not every link could be made:{listing(faults)}")
    return {"links": links}


def render(result: dict[str, Any]) -> str:
    return "\n".join(["These now load from this folder:", *(f"  {name}" for name in result["links"])])
