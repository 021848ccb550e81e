"""The metrics, as arithmetic on rows of counts, and their front for `evaluate`."""
