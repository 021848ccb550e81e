"""The class that every dataset's builder extends."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, ClassVar

import datasets
import pyarrow.parquet as pq

from segdata.common.digests import file_digest, json_digest
from segdata.common.workers import Workers
from segdata.errors import DataError, UsageError, require_choice, warn
from segdata.files.tree import Sources
from segdata.options import as_list, declared, make_options
from segdata.preparing.pipeline import carry_out
from segdata.preparing.plan import Job, Plan, StandIn
from segdata.store.manifest import ConfigRecord
from segdata.store.paths import PACKAGE
from segdata.store.reading import Prepared
from segdata.version import __version__

PAIR_FEATURES = {
    "id": datasets.Value("string"),
    "image": datasets.Image(mode="RGB"),
    "mask": datasets.Image(),
}
_STAMP_FILE = "segdata-stamp"


@dataclasses.dataclass(frozen=True)
class NoOptions:
    pass


class Builder(datasets.ArrowBasedBuilder):
    """Declare the constants, `locate` and `plan`. The rest is done here and in the store.

    It is also a stock `datasets` builder: `Lcsd(source=...)`, `download_and_prepare()`, `as_dataset()`.
    `datasets` then replaces `open`, `Path` and `os.path` in the subclass's module, so read through entries.
    """

    NAME: ClassVar[str]
    LICENSE: ClassVar[str]
    REDISTRIBUTABLE: ClassVar[bool] = False
    FEATURES: ClassVar[dict[str, Any]] = PAIR_FEATURES
    CONFIGS: ClassVar[tuple[str, ...]] = ("default",)
    # The first of these that is prepared is the default. Empty for the first of CONFIGS.
    DEFAULTS: ClassVar[tuple[str, ...]] = ()
    # One `prepare` makes every config that the data allows, in place of all earlier ones.
    JOINT_CONFIGS: ClassVar[bool] = False
    OPTIONS: ClassVar[type] = NoOptions
    # The options with which `score` prepares what it lacks.
    SCORING_OPTIONS: ClassVar[dict[str, Any]] = {}
    # Why a split cannot be scored.
    UNSCORABLE: ClassVar[dict[str, str]] = {}

    @classmethod
    def locate(cls, job: Job) -> Any:
        """Recognise the sources and download absent parts. It runs on every `prepare`, so keep it cheap."""
        raise NotImplementedError

    @classmethod
    def plan(cls, job: Job, found: Any) -> Plan:
        """Say how what `locate` found becomes rows."""
        raise NotImplementedError

    @classmethod
    def card(cls) -> str:
        """Markdown with Hugging Face front matter."""
        return (PACKAGE / "cards" / "datasets" / f"{cls.NAME}.md").read_text("utf-8")

    @classmethod
    def export(cls, data: Prepared) -> Iterator[tuple[str, bytes]]:
        """The relative path and the content of each file in the authors' layout."""
        raise UsageError(f"{cls.NAME} has no folder layout to export to.")

    @classmethod
    def standin(cls, folder: Path) -> StandIn | None:
        """Generate a small copy and a toy model's predictions under `folder`."""
        return None

    @classmethod
    def defaults(cls) -> list[str]:
        return list(cls.DEFAULTS or cls.CONFIGS[:1])

    @classmethod
    def resolve_config(cls, config: str | None) -> str | None:
        if config is not None:
            require_choice(f"config of {cls.NAME}", config, cls.CONFIGS)
        return config or (None if cls.JOINT_CONFIGS else cls.defaults()[0])

    @classmethod
    def stamp(cls, job: Job) -> str:
        """After `locate`: changes whenever the rows might."""
        options = dataclasses.asdict(job.options)
        files = [options[name] for name, field in declared(job.options).items() if field.file]
        contents = [file_digest(Path(file)) for file in files if isinstance(file, str) and Path(file).is_file()]
        config = None if cls.JOINT_CONFIGS else job.config
        return json_digest([__version__, config, sorted(job.splits), options, contents, job.sources.stamp()])

    @classmethod
    def build(cls, job: Job, found: Any, folder: Path | None) -> dict[str, ConfigRecord]:
        plan = cls.plan(job, found)
        return carry_out(plan, job, datasets.Features(plan.features or cls.FEATURES).arrow_schema, folder)

    def __init__(
        self,
        *,
        source: Any = None,
        config_name: str | None = None,
        splits: Any = None,
        name: str | None = None,
        workers: int | None = None,
        cache_dir: Any = None,
        data_dir: Any = None,
        **options: Any,
    ) -> None:
        self._paths = Sources(source or data_dir).paths
        self._request = (self.NAME, name or self.NAME, self.resolve_config(config_name), as_list(splits))
        self._options: Any = make_options(self.OPTIONS, options)
        self._workers = Workers(workers)
        super().__init__(
            cache_dir=cache_dir and str(cache_dir),
            dataset_name=name or self.NAME,
            config_name=self.resolve_config(config_name),
            hash=json_digest([__version__, self._paths, self._request, repr(self._options)]),
        )

    def download_and_prepare(self, output_dir: Any = None, **kwargs: Any) -> None:
        """Validate and build, unless the folder holds a build of the sources as they are now."""
        target = Path(output_dir or self.cache_dir).expanduser()
        unfinished = Path(f"{target}.incomplete")
        self._refuse_foreign_files(target)
        self._refuse_foreign_files(unfinished)
        target.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=target.parent) as scratch,
            Sources(self._paths, Path(scratch)) as sources,
        ):
            job = Job(*self._request, self._options, sources, self._workers)
            found = self.locate(job)
            self._stamp = f"{self.stamp(job)} {job.config} {kwargs.get('file_format')}"
            stored = target / _STAMP_FILE
            reuse = kwargs.get("download_mode") in (
                None,
                datasets.DownloadMode.REUSE_DATASET_IF_EXISTS,
                "reuse_dataset_if_exists",
            )
            if not (reuse and stored.exists() and stored.read_text() == self._stamp):
                self._shards = self._build_shards(job, found, Path(scratch))
                self.info.splits = None
                shutil.rmtree(unfinished, ignore_errors=True)  # the shards of a killed build
                kwargs["download_mode"] = datasets.DownloadMode.REUSE_CACHE_IF_EXISTS
            super().download_and_prepare(str(target), **kwargs)

    def _build_shards(self, job: Job, found: Any, folder: Path) -> dict[str, list[str]]:
        configs = self.build(job, found, folder)
        job.report.stop_if_broken(job.name)
        if job.report.findings:
            warn(str(job.report))
        wanted = job.config or next((name for name in self.defaults() if name in configs), self.defaults()[0])
        if wanted not in configs:
            raise DataError(unmade_config(job.name, wanted, configs))
        splits = configs[wanted].splits
        return {split: [str(folder / shard.file) for shard in splits[split].shards] for split in splits}

    def _refuse_foreign_files(self, folder: Path) -> None:
        """`datasets` deletes the folder that it builds into."""
        ours = [_STAMP_FILE, "dataset_info.json", "LICENSE", "cache-*.arrow"]
        ours += [f"{self.dataset_name}-*.arrow", f"{self.dataset_name}-*.parquet"]
        held = [path.name for path in folder.iterdir()] if folder.is_dir() else [folder.name] * folder.exists()
        foreign = [name for name in held if _STAMP_FILE not in held or not any(fnmatch(name, p) for p in ours)]
        if foreign:
            raise UsageError(f"{folder} holds {foreign[0]}, which a build would delete. Give an empty folder.")

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=datasets.Features(self.FEATURES), license=self.LICENSE)

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        Path(self._output_dir, _STAMP_FILE).write_text(self._stamp)
        schema = pq.read_schema(next(iter(self._shards.values()))[0])
        self.info.features = datasets.Features.from_arrow_schema(schema)
        return [datasets.SplitGenerator(split, {"files": files}) for split, files in self._shards.items()]

    def _generate_tables(self, files: list[str]) -> Iterator[tuple[Any, Any]]:
        key = getattr(datasets.builder, "Key", lambda *parts: parts)  # plain keys before datasets 4.5
        for number, path in enumerate(files):
            with pq.ParquetFile(path) as file:
                for group in range(file.num_row_groups):
                    yield key(number, group), file.read_row_group(group)


def unmade_config(name: str, wanted: str, configs: dict[str, ConfigRecord]) -> str:
    reasons = " ".join(dict.fromkeys(note for record in configs.values() for note in record.notes))
    return f"{name} has no {wanted} config. Name one that it has: {', '.join(configs)}. {reasons}".strip()
