"""Segmentation benchmarks: checked data, fixed episodes, disjoint splits and exact scores."""
