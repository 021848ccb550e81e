"""ImageNet-S 50, 300 and 919."""

from segdata.builders.imagenet_s.builder import ImagenetS

__all__ = ["ImagenetS"]
