"""The script that `evaluate.load` runs for fewshot_eval."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.scoring import adapter


class FewshotEval(adapter.CountingMetric):
    METRIC = "fewshot_eval"
