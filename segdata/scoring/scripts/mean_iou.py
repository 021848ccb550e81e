"""The script that `evaluate.load` runs for mean_iou."""

# As a module, for `evaluate` loads the first metric class that it finds by name here.
from segdata.scoring import adapter


class MeanIou(adapter.CountingMetric):
    METRIC = "mean_iou"
