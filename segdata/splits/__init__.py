"""Splits that keep every city, area or photo on one side."""
