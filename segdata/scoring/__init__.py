"""Feeding a metric: from files, through `evaluate` and transformers' Trainer, and from saved results."""
