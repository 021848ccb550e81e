"""PASCAL-5i: the twenty classes of PASCAL VOC in four folds, for few-shot segmentation."""

from segdata.builders.pascal_5i.builder import Pascal5i

__all__ = ["Pascal5i"]
