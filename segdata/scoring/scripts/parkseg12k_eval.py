"""The script that `evaluate.load` runs for parkseg12k_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.scoring import adapter


class Parkseg12kEval(adapter.CountingMetric):
    METRIC = "parkseg12k_eval"
