"""Run the whole job offline, on small generated datasets."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from segdata.baselines import darkness_filter
from segdata.commands.score import score
from segdata.commands.show import show
from segdata.errors import UsageError, say
from segdata.masks.png import encode_png
from segdata.options import ARGUMENT, PathLike
from segdata.preparing.building import Request, build_into_store
from segdata.preparing.registry import builder_names, find_builder
from segdata.reports.formats import as_text
from segdata.reports.score_tables import score_table, title
from segdata.sampling.sampler import EpisodeSampler

NOTE = "The data is synthetic and the models are toys, so these scores say nothing about the real benchmarks."
_MARK = ".segdata-demo"
_FEW_SHOT = "lcsd"


def demo(dir: Annotated[PathLike, ARGUMENT] = "segdata-demo") -> dict[str, Any]:
    """Prepare, show and score a stand-in of each benchmark. All that it writes, its store too, is under `dir`."""
    folder = Path(dir).expanduser().absolute()
    if folder.exists() and not (folder / _MARK).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} holds other files. Name a new or an empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    say(NOTE)
    scores = {}
    with _store_at(folder / "store"):
        for dataset in builder_names():
            name = f"synthetic_{dataset}"
            shutil.rmtree(folder / name, ignore_errors=True)
            standin = find_builder(dataset).standin(folder / name)
            if standin is None:
                continue
            options = dict(standin.prepare_options)
            config = options.pop("config", None)
            build_into_store(Request(dataset, config, [standin.source], name=name, options=options, replace=True))
            show(name, folder / f"{dataset}-data.html", config)
            predictions, options = standin.predictions, standin.score_options
            if dataset == _FEW_SHOT:
                predictions, options = _predict_episodes(name, folder / name)
            scores[dataset] = score(predictions, name, config, html=folder / f"{dataset}-report.html", **options)
    return {
        "path": str(folder),
        "note": NOTE,
        "scores": scores,
        "report": str(folder / f"{_FEW_SHOT}-report.html"),
    }


def _predict_episodes(name: str, folder: Path) -> tuple[Path, dict[str, Any]]:
    sampler, predictions = EpisodeSampler(name), folder / "episode-predictions"
    sampler.save(folder / "episodes.json")
    predictions.mkdir()
    for episode in sampler:
        guess = darkness_filter(episode.query.image, episode.supports)
        (predictions / f"{episode.id}.png").write_bytes(encode_png(guess))
    return predictions, {"episodes": folder / "episodes.json"}


@contextmanager
def _store_at(folder: Path) -> Iterator[None]:
    before = os.environ.get("SEGDATA_HOME")
    os.environ["SEGDATA_HOME"] = str(folder)
    try:
        yield
    finally:
        if before is None:
            del os.environ["SEGDATA_HOME"]
        else:
            os.environ["SEGDATA_HOME"] = before


def render(result: dict[str, Any]) -> str:
    tables = [f"{title(scored)}\n{as_text(score_table(scored))}" for scored in result["scores"].values()]
    ending = f"{result['note']}\nEvery page is in {result['path']}\nOpen {result['report']}"
    return "\n\n".join([*tables, ending])
