"""Reading the values of masks that come with no labels."""

from segdata.builders.folder.survey import Survey, Value
from segdata.errors import DataError
from segdata.masks.labels import MAX_CLASSES, Labels, show_value

# By the field's custom, the value of unlabelled pixels among class ids.
IGNORED = 255
# Lossy coding leaves nearly every pixel of a black and white mask this near to one or the other.
_RINGING, _NEARLY_ALL = 48, 0.97
# Ids are counted up from 0, and some may not occur. Grey levels that were chosen to be seen lie far apart.
_WIDEST_MEAN_GAP = 8
# Soft edges fill the levels just under 255, which ids do not reach unless they go on past it.
_SOFT_LEVELS = range(230, 255)
_VALUES_SHOWN = 8
# Masks with this much white may as well be black on white.
_MOSTLY_WHITE = 0.8


def is_lossy_binary(survey: Survey) -> bool:
    """Whether the masks are black and white, and were saved as JPEG or the like."""
    if not survey.lossy or len(survey.shown) <= 2:
        return False
    levels = {value: count for value, count in survey.shown.items() if not isinstance(value, tuple)}
    dark = sum(count for level, count in levels.items() if level <= _RINGING)
    light = sum(count for level, count in levels.items() if level >= 255 - _RINGING)
    # A third class would be a grey that many pixels have, where ringing spreads over all levels.
    commonest_grey = max((count for level, count in levels.items() if _RINGING < level < 255 - _RINGING), default=0)
    return dark + light >= _NEARLY_ALL * survey.shown.total() and commonest_grey < 0.05 * light


def is_binary_with_ignored(survey: Survey) -> bool:
    return survey.stored.keys() == {0, 1, IGNORED}


def refuse_1_apart_from_255(survey: Survey) -> None:
    """Masks of 0 and 1 beside masks of 0 and 255 may be one class from two sources."""
    if survey.with_0_and_255 and not survey.with_1_and_255:
        raise DataError(
            "Some masks hold 0 and 1, others 0 and 255, and none holds both. If 255 marks unlabelled pixels, give "
            "--ignore-index 255. If 1 and 255 are the same class, save all the masks in one way."
        )


def has_one_class_a_split(survey: Survey) -> bool:
    """Whether each split writes its one class with a value of its own, as some few-shot loaders want."""
    has_one = [len(values - {0}) == 1 for values in survey.by_split.values()]
    return len(has_one) > 1 and all(has_one) and 0 in survey.stored and IGNORED not in survey.stored


def refuse_two_ids(values: list[Value]) -> None:
    """Two small values, of which neither is 0, may be two classes, or one class and its background."""
    ids = sorted(value for value in values if isinstance(value, int) and 0 < value < IGNORED)
    if len(ids) == len(values) == 2:
        raise DataError(
            f"The masks hold {ids[0]} and {ids[1]}, and neither is 0. If one is the background, say which, as in "
            f"--background {ids[0]}. If both are classes, give --labels or --num-classes {ids[1] + 1}."
        )


def refuse_mostly_white(survey: Survey) -> None:
    """Black and white masks that are mostly white may show a large class, or a small one in black."""
    levels = {value: count for value, count in survey.shown.items() if not isinstance(value, tuple)}
    white = sum(count for level, count in levels.items() if 255 - _RINGING <= level <= 255) / (
        survey.shown.total() or 1
    )
    if white > _MOSTLY_WHITE and any(level <= _RINGING for level in levels):
        raise DataError(
            f"The masks are {white:.0%} white. If the class is drawn in black, give --background 255. If it is the "
            "white, give --background 0."
        )


def infer_classes(survey: Survey, ignore_index: int | None) -> Labels:
    """Numbered classes, if the masks hold ids. Anything else could mean several things, and is refused."""
    values = [value for value in survey.stored if value not in (ignore_index, IGNORED)]
    ids = [value for value in values if isinstance(value, int) and 0 <= value < MAX_CLASSES]
    if survey.lossy or len(ids) < len(values):
        raise _refusal(survey)
    is_sparse = max(ids) > _WIDEST_MEAN_GAP * len(ids) and survey.with_palette < survey.masks
    is_soft = max(ids) in _SOFT_LEVELS
    # A palette of greys is how an optimiser stores grey levels, and its indices mean nothing.
    is_grey_palette = survey.shown.keys() != survey.stored.keys() and all(isinstance(v, int) for v in survey.shown)
    if is_sparse or is_soft or is_grey_palette:
        raise _refusal(survey)
    return Labels.numbered(max(ids) + 1)


def _refusal(survey: Survey) -> DataError:
    commonest = [value for value, _ in survey.shown.most_common(_VALUES_SHOWN)]
    shown = ", ".join(map(_spelt, commonest))
    if len(survey.shown) > _VALUES_SHOWN:
        shown += f" and {len(survey.shown) - _VALUES_SHOWN:,} more values"
    start = f"The masks hold {shown}, and nothing says what they mean."
    is_grey = not any(isinstance(value, tuple) for value in commonest)
    if survey.lossy and not is_grey:
        return DataError(f"{start} Their lossy coding, such as JPEG, has blurred the classes. Export them as PNG.")
    if is_grey and (survey.lossy or len(survey.shown) > 2 * _VALUES_SHOWN):
        return DataError(
            f"{start} If they are probabilities or have soft edges, give --threshold 0.5. If they are the ids of "
            "classes, give --labels or --num-classes."
        )
    example = max(commonest) if is_grey else commonest[1]
    value = ",".join(map(str, example)) if isinstance(example, tuple) else _spelt(example)
    return DataError(
        f"{start} For one class against the rest, give its value, as in --foreground {value}. "
        "For several, give --labels with a file that has the line name,value and then a line for each class, "
        f"such as my class,{_spelt(example)}. Give --ignore-index for a value that marks unlabelled pixels."
    )


def _spelt(value: Value) -> str:
    return show_value(value) if isinstance(value, tuple) else f"{value:g}"  # type: ignore[arg-type]
