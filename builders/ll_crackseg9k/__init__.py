"""ll_CrackSeg9k: well-lit cracks to learn from, and synthetically darkened ones to test on."""

from segdata.builders.ll_crackseg9k.builder import LlCrackseg9k

__all__ = ["LlCrackseg9k"]
