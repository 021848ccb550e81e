"""Scores of one class against background."""
