import shutil

from tests.docs import lcsd


def arrange(folder, hub, stack):
    lcsd.arrange(folder, hub, stack)
    for name in ("masks", "new_predictions"):
        shutil.copytree(folder / "source/val/mask", folder / name)
