"""A small dataset of classes, whose photos show each class in a colour of its own."""

import numpy as np

from tests.making import image_bytes

NAMES = ["field", "road", "water", "house"]
COLOURS = np.array([(60, 140, 60), (120, 120, 120), (40, 60, 200), (200, 60, 40), (0, 0, 0)], np.uint8)


def classes_of(number, size=64):
    """Class indices, with 4 on the pixels that are to be ignored."""
    random, classes = np.random.default_rng(number), np.zeros((size, size), np.uint8)
    for index in (1, 2, 3):
        top, left = random.integers(0, size * 2 // 3, 2)
        classes[top : top + size // 3, left : left + size // 3] = index
    classes[:2] = 4
    return classes


def photo_of(number, size=64):
    noise = np.random.default_rng(number).integers(0, 40, (size, size, 3), np.uint8)
    return image_bytes(COLOURS[classes_of(number, size)] + noise)


def dataset_files(stored, splits=(("train", 8), ("val", 4), ("test", 4))):
    """`stored` has the id or the colour of each class, and last that of ignored pixels."""
    files, number = {}, 0
    for split, count in splits:
        for _ in range(count):
            files[f"{split}/images/{number}.png"] = photo_of(number)
            files[f"{split}/masks/{number}.png"] = image_bytes(np.array(stored, np.uint8)[classes_of(number)])
            number += 1
    return files
