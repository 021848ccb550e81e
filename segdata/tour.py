"""`demo`: the whole job on generated stand-ins, through the same code as real data."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from segdata.baselines import darkness_filter
from segdata.building.preparing import prepare_unlinked
from segdata.building.registry import builder_names, find_builder
from segdata.errors import UsageError, say
from segdata.masks.png import encode_png
from segdata.output import PathLike
from segdata.reports.dataset_page import show
from segdata.sampling.sampler import EpisodeSampler
from segdata.scoring.api import score
from segdata.workers import Workers

NOTE = "The data is synthetic and the models are toys, so these scores say nothing about the real benchmarks."
_MARK = ".segdata-demo"
_FEW_SHOT = "lcsd"


def demo(dir: PathLike = "segdata-demo") -> dict[str, Any]:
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
            prepare_unlinked(dataset, config, standin.source, None, name, True, Workers(), options)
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
