"""The script that `evaluate.load` runs for semantic_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.scoring import adapter


class SemanticEval(adapter.CountingMetric):
    METRIC = "semantic_eval"
