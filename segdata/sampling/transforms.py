"""Calling a user's pipeline on a photo and its mask together, with a seed."""

import copy
import inspect
import random
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from segdata.errors import UsageError
from segdata.sampling.arrays import Pixels

_GLOBAL_GENERATORS = threading.RLock()


class Transform:
    """An albumentations or torchvision v2 pipeline, or a function of an image and a mask that returns both."""

    def __init__(self, pipeline: Any) -> None:
        if not callable(pipeline):
            raise UsageError(f"transform must be callable, and {pipeline!r} is not. Put a list of steps in a Compose.")
        modules = [kind.__module__ for kind in type(pipeline).__mro__]
        self._is_torchvision = any(module.startswith("torchvision.transforms.v2") for module in modules)
        if not self._is_torchvision and any(module.startswith("torchvision.") for module in modules):
            raise UsageError("This transform would not move the mask with the image. Use torchvision.transforms.v2.")
        self._by_keyword = _accepts(pipeline, image=None, mask=None)
        if not (self._by_keyword or _accepts(pipeline, "image", "mask")):
            raise UsageError("A transform must take the image and the mask, so that it can move them together.")
        self._pipeline = pipeline
        # Albumentations draws from generators of its own, so each thread can run a copy. All others draw from the
        # global ones, which the training loop uses too, and so they must run in the loop's thread.
        self.runs_on_threads = hasattr(pipeline, "set_random_seed")
        self._idle_copies: list[Any] = []

    def __call__(self, pixels: Pixels, seed: int) -> Pixels:
        """What the pipeline returns. It is handed copies, which it may change."""
        seed %= 2**32
        copies = Pixels(*(None if array is None else np.array(array, order="C") for array in pixels))
        if not self.runs_on_threads:
            with _seeded_globals(seed):
                return self._run(self._pipeline, copies)
        try:
            pipeline = self._idle_copies.pop()
        except IndexError:
            pipeline = copy.deepcopy(self._pipeline)
        pipeline.set_random_seed(seed)
        transformed = self._run(pipeline, copies)
        self._idle_copies.append(pipeline)
        return transformed

    def _run(self, pipeline: Any, pixels: Pixels) -> Pixels:
        if self._is_torchvision:
            return _run_torchvision(pipeline, pixels)
        if self.runs_on_threads and pixels.mask is None:
            return Pixels(pipeline(image=pixels.image)["image"], None)
        returned = pipeline(image=pixels.image, mask=pixels.mask) if self._by_keyword else pipeline(*pixels)
        if isinstance(returned, Mapping) and {"image", "mask"} <= returned.keys():
            return Pixels(returned["image"], returned["mask"])
        if isinstance(returned, tuple | list) and len(returned) == 2:
            return Pixels(*returned)
        raise UsageError("A transform must return the image and the mask, as a pair or as a dict of these two.")


def _accepts(pipeline: Any, *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(getattr(pipeline, "forward", pipeline)).bind(*arguments, **keywords)
    except (TypeError, ValueError):  # the second is for a compiled function, which does not say what it takes
        return False
    return True


def _run_torchvision(pipeline: Any, pixels: Pixels) -> Pixels:
    """Typed tensors tell the pipeline which is the mask. The image goes in, and comes out, with its bands first."""
    import torch
    from torchvision import tv_tensors

    image = tv_tensors.Image(torch.from_numpy(pixels.image).permute(2, 0, 1))
    if pixels.mask is None:
        return Pixels(pipeline(image).as_subclass(torch.Tensor), None)
    image, mask = pipeline(image, tv_tensors.Mask(torch.from_numpy(pixels.mask)))
    return Pixels(image.as_subclass(torch.Tensor), mask.as_subclass(torch.Tensor))


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Seed the generators of Python, NumPy and torch, and put them back as they were afterwards."""
    torch = sys.modules.get("torch")
    with _GLOBAL_GENERATORS:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        torch_state = torch.get_rng_state() if torch else None
        random.seed(seed)
        np.random.seed(seed)
        if torch:
            torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            if torch:
                torch.set_rng_state(torch_state)
