import numpy as np
import pytest
from PIL import Image

from segdata.builders.darkening import darken
from segdata.errors import UsageError
from tests.planted import photo

PLAIN = {"gains": (1, 1, 1), "vignette": 0}


def test_without_noise_it_scales_linear_light():
    ramp = np.arange(256, dtype=np.uint8)[None]
    assert np.array_equal(darken(ramp, exposure=1, shot_noise=0, **PLAIN), ramp)
    # sRGB's published values: half of white's light is level 188, and 18% of it is level 118.
    assert [darken(ramp, exposure=share, shot_noise=0, **PLAIN)[0, 255] for share in (0.5, 0.18)] == [
        188,
        118,
    ]


@pytest.mark.parametrize("exposure", [0.05, 0.2])
def test_the_noise_grows_with_the_light(exposure):
    dark = darken(np.full((300, 300), 255, np.uint8), exposure=exposure, shot_noise=3e-4, **PLAIN)
    light = ((dark / 255 + 0.055) / 1.055) ** 2.4
    assert light.mean() == pytest.approx(exposure, rel=0.01)
    assert light.var() == pytest.approx(3e-4 * exposure, rel=0.05)


def test_the_seed_alone_decides():
    pixels = photo(0)
    first = darken(pixels, seed="a")
    assert np.array_equal(pixels, photo(0))
    assert np.array_equal(first, darken(Image.fromarray(pixels), seed="a"))
    assert not np.array_equal(first, darken(pixels, seed="b"))


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (photo(0) / 255, {}),
        (photo(0).transpose(2, 0, 1), {}),
        (Image.new("RGBA", (4, 4)), {}),
        (photo(0), {"exposure": 14}),
        (photo(0), {"exposure": (0.1, 0.01)}),
        (photo(0), {"shot_noise": float("nan")}),
        (photo(0), {"gains": (1, 1)}),
        (photo(0), {"vignette": 2}),
    ],
)
def test_what_could_be_misread_is_refused(image, options):
    with pytest.raises(UsageError):
        darken(image, **options)


def test_darkened_lcsd_is_as_dark_as_the_real_dark_set(real_data):
    def photos(split):
        names = (real_data / f"lcsd/ImageSets/{split}.txt").read_text().split()
        return {name: Image.open(real_data / f"lcsd/JPEGImages/{name}.jpg") for name in names}

    made = np.array([darken(image, seed=name).mean(axis=(0, 1)) for name, image in photos("train").items()])
    real = np.array([np.mean(image, axis=(0, 1)) for image in photos("val").values()])
    made_grey, real_grey = (colours @ [0.299, 0.587, 0.114] for colours in (made, real))
    assert real_grey.min() <= made_grey.min() and made_grey.max() <= real_grey.max()
    assert made.mean(axis=0) == pytest.approx(real.mean(axis=0), rel=0.1)
