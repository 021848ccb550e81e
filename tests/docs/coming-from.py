import numpy as np


def arrange(folder, hub, stack):
    references = np.random.default_rng(0).choice([0, 1, 2, 255], (2, 8, 8))
    return {"batches": [(references % 3, references)]}
