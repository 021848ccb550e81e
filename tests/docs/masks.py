import numpy as np

from tests.making import image_bytes, write_tree
from tests.masks.forms import COLLAR, TRUTH


def arrange(folder, hub, stack):
    masks = {
        "masks": TRUTH * 255,
        "predictions": TRUTH * 255,
        "probabilities": np.where(TRUTH, 200, 30),
        "labelled": np.where(TRUTH, 255, COLLAR * 204),
    }
    write_tree(folder, {f"{name}/a.png": image_bytes(mask.astype(np.uint8)) for name, mask in masks.items()})
