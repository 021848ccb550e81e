"""The builder: VOC's photos and masks, split by HSNet's lists."""

from dataclasses import dataclass, replace
from pathlib import Path

from segdata.builders.pascal_5i.lists import FOLDERS, FoldList, list_name, read_lists
from segdata.builders.pascal_5i.standin import standin_files
from segdata.errors import DataError, UsageError, require_choice
from segdata.files.entries import Entry
from segdata.files.layouts import is_picture
from segdata.masks.classes import ClassRule
from segdata.masks.label_files import read_labels
from segdata.options import option
from segdata.preparing.builder import Builder
from segdata.preparing.pairing import by_id, pair
from segdata.preparing.plan import Config, Job, Plan, RowFacts, StandIn
from segdata.preparing.samples import PairConverter
from segdata.store.manifest import Scoring
from segdata.store.protocols import QueryLists, default_protocols

VOC = read_labels("voc")
ROWS = {"train": 10_092, "test": 1381}
HSNET_EPISODES = 1000
LAYOUT = "Expected VOC2012's JPEGImages/, and SegmentationClassAug/ or SegmentationClass/."


@dataclass(frozen=True)
class Options:
    labels: str = option("voc", "a file of what the masks store for VOC's 21 classes, such as colours", file=True)
    ignore_index: int | None = option(None, "one more id that marks ignored pixels, besides 255")


@dataclass
class VocFiles:
    photos: dict[str, Entry]
    masks: dict[str, Entry]
    lists: dict[str, list[FoldList]]


class Pascal5i(Builder):
    """PASCAL-5i, from one's own copy of PASCAL VOC 2012. HSNet's lists are downloaded if the sources lack them."""

    NAME = "pascal_5i"
    METRIC = "semantic_eval"
    LABELS = VOC
    LICENSE = "PASCAL VOC's terms: the photos are Flickr's, under their own terms"
    OPTIONS = Options

    @classmethod
    def locate(cls, job: Job) -> VocFiles:
        photos, augmented, plain = (
            _pictures_in(folder, job) for folder in ("jpegimages", "segmentationclassaug", "segmentationclass")
        )
        job.sources.require_recognised([*photos, *augmented, *plain, *filter(list_name, job.sources.files)], LAYOUT)
        if not photos or not (augmented or plain):
            raise DataError(
                f"pascal_5i needs PASCAL VOC 2012's {'masks' if photos else 'photos'}, which segdata cannot download. "
                f"Give your copy with --source. {LAYOUT}"
            )
        for split in job.splits:
            require_choice("split", split, FOLDERS)
        lists = {split: read_lists(job, split) for split in FOLDERS if split in (job.splits or FOLDERS)}
        found = VocFiles(by_id(photos, job.report), by_id(plain, job.report) | by_id(augmented, job.report), lists)
        unmasked = _ids(lists.get("train", [])) & found.photos.keys() - found.masks.keys()
        if unmasked and not augmented:
            cause = f"{len(unmasked):,} of its photos have no mask in SegmentationClass/. Add SegmentationClassAug/."
            if job.splits:
                raise DataError(f"train cannot be prepared, as {cause}")
            job.report.warning("left out", "train", f"is not prepared, as {cause}")
            del lists["train"]
        return found

    @classmethod
    def plan(cls, job: Job, found: VocFiles) -> Plan:
        labels = read_labels(job.options.labels)
        if [name.casefold() for name in labels.names] != list(VOC.names):
            raise UsageError(f"`labels` must name VOC's classes, in this order: {', '.join(VOC.names)}.")
        palette = "colour" if labels.are_colours else "index"
        rule = ClassRule(replace(labels, names=VOC.names, background=0), palette, job.options.ignore_index)
        protocols = default_protocols(rule.labels, query_split="test", support_split="test")
        if "test" in found.lists:
            queries = QueryLists(tuple(fold.pairs for fold in found.lists["test"]), HSNET_EPISODES)
            protocols["hsnet"] = replace(protocols["all_pairs"], other_scenes=False, num_seeds=1, lists=queries)
        lists = [fold for folds in found.lists.values() for fold in folds]
        changed = [] if job.own_data else [fold for fold in lists if not fold.is_the_authors]
        for fold in changed:
            job.report.caveat("changed list", list_name(fold.entry), "differs from HSNet's list.")
        config = Config(
            name="default",
            recipe="1",
            scoring=Scoring(cls.METRIC, protocols=protocols),
            labels=rule.labels,
            expected={split: ROWS[split] for split in found.lists},
            complete=not changed,
        )

        def check_listed_classes(rows: list[RowFacts]) -> None:
            shown = {row.id: row.class_pixels for row in rows}
            absent = [id_ for fold in lists for id_, target in fold.pairs if id_ in shown and target not in shown[id_]]
            if absent:
                message = f"lack a class that the lists give them, such as {absent[0]}, so they are not HSNet's masks."
                job.report.caveat("class absent", f"{len(set(absent)):,} masks", message)

        samples = {
            split: pair(_ids(folds), found.photos, found.masks, job.report) for split, folds in found.lists.items()
        }
        return Plan(config, dict(samples), PairConverter(rule), rule, check=check_listed_classes)

    @classmethod
    def standin(cls, folder: Path) -> StandIn:
        return StandIn.write(folder, standin_files())


def _pictures_in(folder: str, job: Job) -> list[Entry]:
    return [
        entry
        for entry in job.sources.files
        if entry.folders and entry.folders[-1].lower() == folder and is_picture(entry.suffix)
    ]


def _ids(lists: list[FoldList]) -> set[str]:
    return {id_ for fold in lists for id_, _ in fold.pairs}
