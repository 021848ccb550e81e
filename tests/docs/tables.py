import shutil

from tests.docs import lcsd


def arrange(folder, hub, stack):
    lcsd.arrange(folder, hub, stack)
    shutil.copytree(folder / "predictions", folder / "unet_predictions")
    shutil.copytree(folder / "source/val/mask", folder / "our_predictions")
