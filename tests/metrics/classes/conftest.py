import evaluate
import pytest

import segdata


@pytest.fixture(scope="session")
def semantic():
    """`semantic(predictions, references, **options)` scores through `evaluate`."""
    kind = type(evaluate.load(segdata.metric_path("semantic_eval")))

    def compute(predictions, references, **options):
        return kind(**options).compute(predictions=predictions, references=references)

    compute.load = kind
    return compute
