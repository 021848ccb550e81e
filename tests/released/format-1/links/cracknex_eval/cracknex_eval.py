"""The script that `evaluate.load` runs for cracknex_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.metrics import front


class CracknexEval(front.CountingMetric):
    METRIC = "cracknex_eval"
