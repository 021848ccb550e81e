"""The script that `evaluate.load` runs for parkseg12k_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.metrics import front


class Parkseg12kEval(front.CountingMetric):
    METRIC = "parkseg12k_eval"
