"""Segmentation benchmarks: checked data, fixed episodes, disjoint splits and exact scores."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so that `import segdata` costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "list"]  # a star import would put it in the builtin's place
