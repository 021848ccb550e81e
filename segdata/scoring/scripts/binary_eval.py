"""The script that `evaluate.load` runs for binary_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.scoring import adapter


class BinaryEval(adapter.CountingMetric):
    METRIC = "binary_eval"
