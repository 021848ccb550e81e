"""Drawing from a prepared dataset: few-shot episodes and training batches."""
