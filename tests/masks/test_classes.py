import numpy as np
import pytest
from PIL import Image

import segdata
from segdata.masks.classes import ClassRule
from segdata.masks.reading import read_mask
from tests.making import image_bytes

SMALL = np.arange(30, dtype=np.uint8).reshape(5, 6) // 8
IDS = np.array([0, 7, 300, 1000])[SMALL]
RGB = np.dstack([IDS % 256, IDS // 256, 0 * IDS]).astype(np.uint8)
VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128)]
OTHER = [(128, 64, 128), (244, 35, 232), (70, 70, 70), (102, 102, 156)]


def read(mask, **options):
    return ClassRule(919, **options).read_reference(read_mask(mask))


FORMS = {
    "rgb": (image_bytes(RGB), IDS),
    "rgba": (image_bytes(RGB, mode="RGBA"), IDS),
    "16 bits": (image_bytes(IDS.astype(np.uint16)), IDS),
    "floats": (IDS * 1.0, IDS),
    "both zeros": (np.where(IDS, IDS, np.resize([0.0, -0.0], IDS.shape)), IDS),
    "both trues": (SMALL.view(bool), SMALL.clip(0, 1)),
    "big-endian": (IDS.astype(">i4"), IDS),
    "every other column": (IDS.repeat(2, axis=1)[:, ::2], IDS),
    "read-only": (np.broadcast_to(IDS, IDS.shape), IDS),
    "colours in 64 bits": (RGB.astype(np.int64), IDS),
    "fortran order": (np.asfortranarray(IDS), IDS),
    "palette of valid ids": (image_bytes(Image.fromarray(RGB).quantize(4)), IDS),
    "r = g = b": (image_bytes(SMALL, mode="RGB"), SMALL),
    "grey ramp": (image_bytes(SMALL, mode="P"), SMALL),
    "voc": (image_bytes(SMALL, palette=VOC), SMALL),
    "voc padded with black": (image_bytes(SMALL, palette=VOC + [(0, 0, 0)] * 251), SMALL),
    "grey colours": (
        image_bytes(SMALL, palette=[(9, 9, 9), (0, 0, 0), (4, 4, 4), (4, 4, 4)]),
        np.array([9, 0, 4, 4])[SMALL],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_ids_and_one_digest(form):
    mask, ids = FORMS[form]
    assert np.array_equal(read(mask).dense(), ids)
    assert read(mask).digest() == read(ids).digest() != read(ids.T).digest()


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (image_bytes(RGB[..., ::-1]), "BGR"),
        (image_bytes(SMALL, palette=OTHER), "`palette`"),
        (image_bytes(SMALL % 2, palette=VOC[:2]), "`palette`"),
        (image_bytes(SMALL, "JPEG"), "JPEG"),
        (IDS + 0.5, "fractions"),
        (IDS - 1, "id -1"),
        (IDS + 1, "id 1001"),
    ],
)
def test_ambiguous_and_wrong_ids_are_refused(mask, words):
    with pytest.raises(segdata.DataError, match=words):
        read(mask)


@pytest.mark.parametrize("kind", ["u2", ">u2", "i4", "i8", "f2", "f4", "f8", "rgb"])
@pytest.mark.parametrize("other", [1, 256])
def test_one_odd_pixel_is_found_wherever_it_lies_and_whichever_byte_differs(kind, other):
    for at in range(2 * 75):
        ids = np.zeros((2, 75), int)
        ids.flat[at] = other
        runs = read(np.dstack([ids % 256, ids // 256, 0 * ids]).astype(np.uint8) if kind == "rgb" else ids.astype(kind))
        assert runs.starts.tolist() == sorted({0, 75, at, at + 1} - {ids.size})
        assert np.array_equal(runs.dense(), ids)


def test_options_settle_palettes_and_ignored_pixels():
    assert np.array_equal(read(image_bytes(SMALL, palette=OTHER), palette="index").dense(), SMALL)
    assert np.array_equal(read(image_bytes(SMALL % 2, palette=VOC[:2]), palette="colour").dense(), SMALL % 2 * 128)
    assert np.array_equal(read(SMALL, ignore_index=3).dense(), np.array([0, 1, 2, 1000])[SMALL])


def test_a_saved_prediction_is_in_the_authors_encoding(tmp_path):
    assert np.array_equal(Image.open(segdata.save_prediction(IDS, tmp_path / "n01/a.png")), RGB)
