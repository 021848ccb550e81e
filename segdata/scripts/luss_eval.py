"""The script that `evaluate.load` runs for luss_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.metrics import front


class LussEval(front.CountingMetric):
    METRIC = "luss_eval"
