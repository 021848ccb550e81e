import numpy as np

from tests.making import image_bytes, write_tree
from tests.metrics.classes.shapes import COLOURS, classes_of, dataset_files


def arrange(folder, hub, stack):
    table = "name,value\nfield,#3c8c3c\nroad,#787878\nwater,#283cc8\nhouse,#c83c28\nignore,#000000\n"
    files = {"classes.csv": table} | {f"my_data/{name}": data for name, data in dataset_files(COLOURS).items()}
    for number in range(12, 16):
        truth = classes_of(number)
        guess = np.roll(truth % 4, 2, axis=1)
        masks = {
            "masks": np.uint8([0, 1, 2, 3, 255])[truth],
            "annotations": (truth + 1) % 5,
            "colour_masks": COLOURS[truth],
            "predictions": guess,
            "submission": guess + 1,
            "clusters": 7 - guess,
        }
        files |= {f"{name}/{number}.png": image_bytes(mask) for name, mask in masks.items()}
    write_tree(folder, files)
    truth = np.uint8([0, 1, 2, 3, 255])[[classes_of(number) for number in range(2)]]
    logits = np.eye(4, dtype=np.float32)[truth[:, ::4, ::4] % 4].transpose(0, 3, 1, 2)
    return {"loader": [(logits, truth)], "model": lambda images: images}
