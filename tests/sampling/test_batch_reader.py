import numpy as np
import pytest

import segdata
from segdata import BatchReader
from segdata.preparing.registry import builder_names, find_builder
from tests.making import crack_files, write_tree


def order(reader):
    return [id_ for batch in reader for id_ in batch["id"]]


@pytest.mark.filterwarnings("ignore::segdata.SegdataWarning")
@pytest.mark.parametrize("dataset", builder_names())
def test_batches_hold_what_stock_iteration_gives(dataset, tmp_path):
    standin = find_builder(dataset).standin(tmp_path)
    segdata.prepare(dataset, source=standin.source, name="own", **standin.prepare_options)
    split = "validation" if dataset == "imagenet_s" else "train"
    stock = {row["id"]: row for row in segdata.load("own", split=split)}
    for batch in BatchReader("own", split=split, batch_size=5):
        assert batch["image"].dtype == np.uint8
        for id_, image, mask in zip(batch["id"], batch["image"], batch["mask"], strict=True):
            row = stock.pop(id_)
            assert np.array_equal(image, np.dstack([row[band] for band in ("image", "nir") if band in row]))
            assert np.array_equal(mask, row["mask"])
    assert not stock


def test_the_order_depends_on_seed_and_epoch_alone(tiny):
    reader = BatchReader("tiny", batch_size=3)
    first = order(reader)
    assert first == order(reader) == order(BatchReader("tiny", workers=0)) != order(BatchReader("tiny", seed=1))
    reader.set_epoch(1)
    assert order(reader) != first and sorted(order(reader)) == order(BatchReader("tiny", shuffle=False))


def test_ranks_share_the_rows_and_can_take_equal_steps(tiny):
    readers = [BatchReader("tiny", batch_size=2, rank=rank, world_size=3) for rank in range(3)]
    assert sorted(id_ for reader in readers for id_ in order(reader)) == sorted(order(BatchReader("tiny")))
    assert [len(reader) for reader in readers] == [len(list(reader)) for reader in readers] == [2, 2, 1]
    even = [BatchReader("tiny", batch_size=2, rank=rank, world_size=3, drop_last=True) for rank in range(3)]
    assert [[len(batch["id"]) for batch in reader] for reader in even] == [[2]] * 3


def test_rows_of_different_sizes_are_resized_only_on_request(tiny):
    segdata.prepare("tiny", source=write_tree(tiny, crack_files(1, 0, size=40)))
    with pytest.raises(segdata.UsageError, match="differ in size"):
        order(BatchReader("tiny"))
    [batch] = BatchReader("tiny", size=(16, 32))
    assert (batch["image"].shape, batch["mask"].shape, set(batch["mask"].flat)) == (
        (8, 16, 32, 3),
        (8, 16, 32),
        {0, 1},
    )
