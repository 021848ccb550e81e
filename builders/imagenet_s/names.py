"""The labels of a config, and the names of its classes."""

import re
from collections.abc import Mapping, Sequence

from segdata.errors import DataError
from segdata.masks.labels import Labels

IGNORED = 1000
WNID = r"n\d{8}"
# WordNet's first word for each of these is another ImageNet class's too.
_TOLD_APART = {
    "n02012849": "crane bird",
    "n03126707": "construction crane",
    "n03710637": "maillot",
    "n03710721": "tank suit",
    "n02113186": "Cardigan Welsh corgi",
    "n02963159": "cardigan sweater",
}


def labels_of(wnids: Sequence[str], lemmas: Mapping[str, str]) -> Labels:
    """Class 0 is "other". Each name ends in its wnid, which serves alone where the words are not at hand."""
    names = [f"{lemmas[wnid]} ({wnid})" if wnid in lemmas else wnid for wnid in wnids]
    return Labels(["other", *names], ignored=[IGNORED], background=0, ignore_index=IGNORED)


def wnids_of(labels: Labels) -> list[str]:
    return [re.findall(WNID, name)[-1] for name in labels.names[1:]]


def plain_names(labels: Labels) -> list[str]:
    words = {
        wnid: name.removesuffix(f" ({wnid})") for wnid, name in zip(wnids_of(labels), labels.names[1:], strict=True)
    }
    if any(wnid == word for wnid, word in words.items()):
        raise DataError(
            "Only the wnids of these classes are known, as imagenet_synset_to_lemma.txt was not at hand. "
            "Get that file from timm, and add it to the --source of `segdata prepare`."
        )
    return ["other", *(_TOLD_APART.get(wnid, word) for wnid, word in words.items())]
