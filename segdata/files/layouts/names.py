"""What the name of a folder or a file says: the one table of split names, and the one table of roles."""

import re
from functools import lru_cache
from typing import Literal

# "extra" is a picture made from a photo that is neither its labels nor a prediction: an overlay, a depth map.
Role = Literal["photo", "mask", "vector", "band", "prediction", "extra"]

SPLIT_ORDER = ("train", "validation", "test")
SPLITS = {
    "train": "train",
    "training": "train",
    "trn": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "validate": "validation",
    "dev": "validation",
    "eval": "validation",
    "evaluation": "validation",
    "test": "test",
    "testing": "test",
    "holdout": "test",
    "heldout": "test",
}

# A name with words of several roles has the first of them: masks_human is an extra, and mask_images holds masks.
_WORDS_BY_ROLE: dict[Role, str] = {
    "extra": "visualization visualisation visualizations viz vis overlay overlays preview previews depth disparity",
    "prediction": "pred preds pre prediction predictions predicted prob probs probability logits",
    "mask": "mask masks label labels lab labs lbl annotation annotations annot ann anns anno gt gts groundtruth "
    "groundtruths truth truths seg segs segmentation segmentations segmaps reference references target targets "
    "manual trimap trimaps stuffthingmaps",
    "band": "nir",
    "photo": "image images img imgs photo photos rgb jpegimages picture pictures input inputs sat",
}
_ROLES = {word: role for role, words in _WORDS_BY_ROLE.items() for word in words.split()}
# Beside a word for masks, these mean something other than class labels, as in SegmentationObject.
_NOT_CLASS_LABELS = frozenset(["object", "instance", "instances", "human", "panoptic", "polygons"])
# These follow a role's word in a file's ending, as in _gtFine_labelTrainIds and _leftImg8bit.
_QUALIFIERS = _NOT_CLASS_LABELS | {"fine", "coarse", "ids", "id", "train", "color", "colour", "left", "bit", "ground"}

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
# Two words with nothing between them, as in trainannot and testset.
_GLUED = re.compile(f"({'|'.join(SPLITS)})({'|'.join(_ROLES)}|set|data|crop|list)")
_SEPARATED = re.compile(r"([-_. ]+)")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """In lower case, without digits: `Train_Images2017` gives train and images."""
    words: list[str] = []
    name = re.sub(r"^(images|labels)Ts$", r"\1Test", re.sub(r"^(images|labels)Tr$", r"\1Train", name))  # nnU-Net's
    for word in _WORD.findall(name):
        glued = _GLUED.fullmatch(word.lower())
        words += glued.groups() if glued else [word.lower()]
    return tuple(words)


def split_word(name: str) -> str | None:
    """The key of `SPLITS` that a name holds. One that names two splits, like train_test_split, names none."""
    found = [word for word in words_of(name) if word in SPLITS]
    return found[0] if len({SPLITS[word] for word in found}) == 1 else None


@lru_cache(maxsize=4096)
def only_structure(name: str) -> bool:
    """Whether a name gives a split or a role and nothing else, as train_img does and test_site does not."""
    words = [word for word in words_of(name) if word not in ("set", "data", "dir", "list")]
    return bool(words) and all(word in SPLITS or word in _ROLES for word in words)


def is_only_a_role(stem: str) -> bool:
    """Whether a file is called image, label_viz or the like, and no more."""
    return all(word in _ROLES for word in _SEPARATED.split(stem.lower())[::2])


@lru_cache(maxsize=4096)
def role_named(name: str) -> Role | None:
    """The role that a folder's name or a file's affix gives."""
    words = words_of(name)
    named = {_ROLES[word] for word in words if word in _ROLES}
    if "mask" in named and _NOT_CLASS_LABELS.intersection(words):
        return "extra"
    return next((role for role in _WORDS_BY_ROLE if role in named), None)


def role_pattern(stem: str) -> str:
    """The pattern of a stem that ends or starts with a role: `{id}_mask` for a_mask, and else `{id}`."""
    # Words are at the even places, and the separators between them at the odd ones.
    parts = _SEPARATED.split(stem)
    start = len(parts)
    for place in range(len(parts) - 1, 1, -2):
        words = words_of(parts[place])
        if not words or not all(word in _ROLES or word in _QUALIFIERS for word in words):
            break
        role = role_named(parts[place])
        # In street_img_mask, the id is street_img.
        if role and not (role == "photo" and start < len(parts)):
            start = place - 1
    if start < len(parts):
        return "{id}" + "".join(parts[start:])
    if len(parts) > 2 and parts[0].lower() in _ROLES and parts[2]:
        return parts[0] + parts[1] + "{id}"
    glued = re.fullmatch(r"([A-Za-z]+)\d+", stem)
    return glued[1] + "{id}" if glued and glued[1].lower() in _ROLES else "{id}"
