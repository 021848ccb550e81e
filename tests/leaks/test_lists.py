import pytest

import segdata
from tests.making import write_tree
from tests.planted import encode, photo


@pytest.mark.parametrize(
    "listed", ["b\nc\n", "\ufeffB.PNG;\r\n;\r\n images\\c.png masks\\c.png \r\n", '"b",1\n\n"c",0']
)
def test_split_lists_as_people_save_them(tmp_path, listed):
    files = {f"images/{name}.png": encode(photo(number)) for name, number in (("a", 0), ("b", 0), ("c", 1), ("A", 2))}
    result = segdata.audit(write_tree(tmp_path, files | {"train.txt": "a\nA\n", "test.txt": listed}))
    assert (result["splits"], result["leaks"]) == ({"train": 2, "test": 2}, 1)
