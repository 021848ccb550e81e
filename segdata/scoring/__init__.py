"""Scoring and comparing files of predictions."""
