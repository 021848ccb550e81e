from tests.making import write_tree
from tests.planted import KINDS, encode, photo


def test_only_a_leak_between_splits_fails(cli, tmp_path):
    files = {"train/a.png": encode(photo(0)), "train/b.png": encode(photo(0)), "test/c.png": encode(photo(1))}
    out = cli("audit", write_tree(tmp_path, files)).out
    assert "train/a.png (train) and train/b.png (train): the same bytes" in out and "No leak" in out
    write_tree(tmp_path, {"train/d.jpg": KINDS["turned"](photo(1), 1)})
    out = cli("audit", tmp_path / "train", tmp_path / "test", status=1).out
    assert "d.jpg (train) and c.png (test): turned 180 degrees; similarity" in out and "1 leak(s)" in out
    assert cli("audit", tmp_path, "--json", status=1).json["leaks"] == 1


def test_an_unknown_name_is_a_wrong_call(cli):
    assert "Did you mean 'lcsd'" in cli("audit", "lscd", status=2).err
