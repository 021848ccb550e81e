import os
from unittest.mock import patch

from tests.docs import lcsd


def arrange(folder, hub, stack):
    lcsd.arrange(folder, hub, stack)
    stack.enter_context(patch.dict(os.environ, HF_TOKEN="hf_test"))
