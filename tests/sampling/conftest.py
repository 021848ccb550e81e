import numpy as np
import pytest
from PIL import Image

import segdata
from segdata.builders.pascal_5i import Pascal5i


@pytest.fixture(scope="session")
def discs_source(tmp_path_factory):
    return Pascal5i.standin(tmp_path_factory.mktemp("discs")).source


@pytest.fixture
def discs(discs_source):
    """A dataset of 20 classes with ignored pixels, prepared as "discs". Gives each image's mask, as its file has it."""
    segdata.prepare("pascal_5i", source=discs_source, name="discs")
    return {path.stem: np.array(Image.open(path)) for path in discs_source.rglob("*.png")}
