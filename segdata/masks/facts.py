"""What only a whole run of binary masks can show: that they disagree, or that an option has erased the question."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from segdata.errors import DataError, listing, warn
from segdata.masks.mask import MaskValue

Kind = Literal["masks", "references", "predictions"]
# In place of a foreground value: for a mask with more than two values, and for one whose type has only two.
GRADED, BOOLS = "graded", "True"


class MaskFacts(NamedTuple):
    """What is kept of one binary mask for the checks on its run."""

    # What the pixels hold that are neither ignored nor the background's own value. None if there are none.
    value: str | None = None
    has_foreground: bool = False
    has_background: bool = False
    # Whether `ignore_index` took any pixel.
    has_ignore_index: bool = False
    # Whether 255 was ignored because the mask holds just 0, 1 and 255.
    ignores_255_unasked: bool = False
    # The file's nodata value, if it took any pixel.
    nodata: float | None = None
    # Whether it is black on a transparent layer, which was read as blank with some pixels invalid.
    black_on_clear: bool = False
    from_file: bool = False
    # Whether it has three channels or a palette.
    colour: bool = False
    # Under a threshold: the highest value, and the value that stands for 1.
    highest: float = 0
    full_scale: int = 1

    @property
    def is_all_invalid(self) -> bool:
        return not (self.has_foreground or self.has_background)


class Reading(Protocol):
    """The options by which a run was read: see `BinaryRule`."""

    @property
    def threshold(self) -> float | None: ...
    @property
    def background(self) -> MaskValue | None: ...
    @property
    def foreground(self) -> MaskValue | None: ...
    @property
    def ignore_index(self) -> int | None: ...
    @property
    def prefix(self) -> str: ...


NamedFacts = list[tuple[str, MaskFacts]]


def check_run(rule: Reading, parts: Iterable[Iterable[tuple[str, MaskFacts | None]]], kind: Kind) -> None:
    """Refuse a run of masks that cannot have been meant as they were read. Each part must agree within itself."""
    run: NamedFacts = []
    for named_facts in parts:
        part = [(name, facts) for name, facts in named_facts if facts is not None]
        if rule.threshold is not None:
            _check_scale(rule, part, kind)
        elif rule.foreground is None:
            _check_agreement(rule, part, kind)
        run += part
    if not any(facts.has_foreground for _, facts in run):
        _check_truly_empty(rule, run, kind)
    if not any(facts.has_background for _, facts in run):
        _check_truly_full(rule, run, kind)


def check_not_inverted(
    counts: Sequence[float], predictions: Iterable[MaskFacts | None], rule: Reading, reference_rule: Reading
) -> None:
    """Refuse files that fit far better with foreground and background swapped, unless an option says which is which.

    Args:
        counts: True positives, false positives, false negatives and true negatives, pooled over the run.
        predictions: The facts of each prediction.
        rule: How the predictions were read.
        reference_rule: How the references were read.
    """
    options = (rule.background, rule.foreground, reference_rule.background, reference_rule.foreground)
    if any(option is not None for option in options) or not _fits_far_better_inverted(*map(float, counts)):
        return
    marked = [facts for facts in predictions if facts is not None and facts.has_foreground]
    if not marked or not all(facts.from_file for facts in marked):
        return
    true_positives, false_positives, false_negatives, true_negatives = counts
    iou = true_positives / (true_positives + false_positives + false_negatives)
    inverted_iou = false_negatives / (false_negatives + true_negatives + true_positives)
    raise DataError(
        f"The predictions fit the references far better inverted: an IoU of {inverted_iou:.3f}, against {iou:.3f} as "
        f"they are. If their foreground is black, give `background` as {_as_option(marked[0])}. If the references' "
        "is, give `reference_background`. To score them as they are, give `background` as 0."
    )


def _fits_far_better_inverted(tp: float, fp: float, fn: float, tn: float) -> bool:
    """Most pixels are wrong, and not by chance. A blank, a full or a random prediction has no correlation."""
    pixels = tp + fp + fn + tn
    spread = math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    if not spread or fp + fn < 2 / 3 * pixels:
        return False
    correlation = (tp * tn - fp * fn) / spread  # Matthews'
    return correlation < -max(0.1, 5 / math.sqrt(pixels))


def _check_agreement(rule: Reading, run: NamedFacts, kind: Kind) -> None:
    names: dict[str, list[str]] = {}
    for name, facts in run:
        # Bools and logits have no value of their own.
        if facts.value not in (None, GRADED, BOOLS):
            names.setdefault(str(facts.value), []).append(name)
    if len(names) < 2:
        return
    cases = listing(f"{value} in {len(found):,}, such as {found[0]}" for value, found in names.items())
    advice = f"Save them all one way, or give `{rule.prefix}foreground` if only one of these is foreground"
    if kind != "predictions":
        advice += ", or `ignore_index` if one marks unlabelled pixels"
    raise DataError(
        f"The {kind} disagree on the value of foreground:{cases}\n{advice}, "
        f"or `{rule.prefix}threshold` if they are probabilities."
    )


def _check_scale(rule: Reading, run: NamedFacts, kind: Kind) -> None:
    """A threshold is a fraction of the type's full scale, which hard masks may be far below."""
    marked = [(name, facts) for name, facts in run if facts.value is not None]
    erased = [(name, facts) for name, facts in marked if not facts.has_foreground]
    if not erased:
        return
    option = f"`{rule.prefix}threshold`"
    ones = [name for name, facts in erased if facts.highest == 1 and facts.full_scale > 1]
    if len(ones) == len(marked):
        besides = " besides their nodata" if any(facts.nodata is not None for _, facts in marked) else ""
        raise DataError(
            f"The {kind} hold only 0 and 1{besides}, such as {ones[0]}, and a fraction of full scale would erase "
            f"them. Leave out {option} and any scores that need one, or save them as 0 and 255."
        )
    if ones and not any(facts.value == GRADED for _, facts in marked):
        raise DataError(
            f"The {kind} are not probabilities, and {option} would erase those that hold only 0 and 1, such as "
            f"{ones[0]}. Save them all one way."
        )
    wide = [(name, facts) for name, facts in marked if facts.full_scale > 255]
    if wide and all(facts.highest <= 255 and not facts.has_foreground for _, facts in wide):
        is_soft = any(facts.value == GRADED for _, facts in wide)
        advice = "Save them in 8 bits." if is_soft else f"Leave out {option}."
        raise DataError(
            f"The {kind} hold nothing above 255 in 16 bits, such as {wide[0][0]}, and {option}, a fraction of "
            f"65,535, would erase them. {advice}"
        )


def _check_truly_empty(rule: Reading, run: NamedFacts, kind: Kind) -> None:
    for name, facts in run:
        if facts.has_ignore_index and rule.foreground is None:
            raise DataError(
                f"`ignore_index` {rule.ignore_index} leaves the {kind} without any foreground, such as {name}. Leave "
                f"it out if {rule.ignore_index} is their foreground. If they truly have none, give "
                f"`{rule.prefix}foreground` as the value that it would have."
            )
        if facts.black_on_clear and rule.background is None:
            raise DataError(
                f"The {kind} are black on a transparent layer, such as {name}. If black is their foreground, give "
                f"`{rule.prefix}background` as 255. If they are blank, give it as 0."
            )
    marked = [(name, facts) for name, facts in run if facts.value is not None and not _is_from_model(facts, kind)]
    if not marked:
        return
    name, facts = max(marked, key=lambda named: named[1].highest)
    if rule.foreground is not None:
        message = (
            f"No pixel of the {kind} holds `{rule.prefix}foreground` {_spelled(rule.foreground)}, though they are not "
            f"blank: {name} holds {facts.value}. Give the value that their foreground has."
        )
    else:
        message = (
            f"`{rule.prefix}threshold` {rule.threshold} leaves the {kind} without any foreground: their highest value "
            f"is {facts.highest:g} of {facts.full_scale:,}, in {name}. If they hold labels, give "
            f"`{rule.prefix}foreground` in its place. If they are faint, give a lower one."
        )
    # A model may honestly find nothing.
    if kind != "predictions":
        raise DataError(message)
    warn(message)


def _check_truly_full(rule: Reading, run: NamedFacts, kind: Kind) -> None:
    option = f"`{rule.prefix}background`"
    unsaid = rule.background is None and rule.foreground is None
    for name, facts in run:
        if facts.has_ignore_index:
            raise DataError(
                f"`ignore_index` {rule.ignore_index} leaves the {kind} without any background, such as {name}, so no "
                "false positive could count. Leave it out."
            )
        if unsaid and rule.threshold is None and facts.colour and facts.from_file and facts.has_foreground:
            raise DataError(
                f"No pixel of the {kind} is black, so their background is not known: {name} is all {facts.value}. "
                f"If that is the background, give {option} as {_as_option(facts)}. If not, give it as 0."
            )
        if kind == "predictions" or not facts.has_foreground:
            continue
        if unsaid and facts.nodata is not None:
            raise DataError(
                f"The {kind} have no background outside their nodata, such as {name}. If the nodata is the "
                f"background, give {option} as {facts.nodata:g}. If not, give it as 0."
            )
        if rule.threshold is not None and facts.value == GRADED:
            raise DataError(
                f"`{rule.prefix}threshold` {rule.threshold} leaves the {kind} without any background, such as {name}. "
                f"Give a higher one, or, if they hold labels, `{rule.prefix}foreground` in its place."
            )
        if rule.threshold is None and rule.background is not None and facts.value == "0":
            raise DataError(
                f"No pixel of the {kind} holds {option} {_spelled(rule.background)}: {name} is all 0. Leave it out."
            )


def _is_from_model(facts: MaskFacts, kind: Kind) -> bool:
    return kind == "predictions" and not facts.from_file


def _as_option(facts: MaskFacts) -> str:
    """The mask's foreground value, as `background` takes it."""
    if facts.highest:
        return str(facts.full_scale)
    value = "1" if facts.value == BOOLS else str(facts.value).strip("()")
    return ",".join([value] * 3) if facts.colour and "," not in value else value


def _spelled(value: MaskValue) -> str:
    return ",".join(map(str, value)) if isinstance(value, Sequence) else str(value)
