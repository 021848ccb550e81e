"""Scores of masks with many classes."""
