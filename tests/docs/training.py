import pytest

from tests.docs import lcsd


def arrange(folder, hub, stack):
    lcsd.arrange(folder, hub, stack)
    distributed = pytest.importorskip("distributed")
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp",
        "processes": False,
    }
    return {"$SCHEDULER": stack.enter_context(distributed.LocalCluster(n_workers=1, **settings)).scheduler_address}
