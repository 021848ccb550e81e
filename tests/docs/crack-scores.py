import numpy as np

from tests.making import image_bytes, write_tree


def arrange(folder, hub, stack):
    for number in range(3):
        mask = np.eye(32, k=number, dtype=np.uint8) * 255
        soft = image_bytes(mask // 4 * 3 + np.eye(32, k=number + 1, dtype=np.uint8) * 90)
        files = {f"probabilities/{number}.png": soft, f"results/{number}_pre.png": soft}
        files |= {f"masks/{number}.png": image_bytes(mask), f"results/{number}_lab.png": image_bytes(mask)}
        write_tree(folder, files)
