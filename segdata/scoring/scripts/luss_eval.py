"""The script that `evaluate.load` runs for luss_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.scoring import adapter


class LussEval(adapter.CountingMetric):
    METRIC = "luss_eval"
