"""The metrics, as arithmetic on rows of counts: one row for each pair of a prediction and its reference."""
