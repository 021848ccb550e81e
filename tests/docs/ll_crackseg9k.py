import os
from unittest.mock import patch

from tests.crackseg9k_files import drawn_pairs, v4_files, volumes
from tests.making import crack_files, write_tree
from tests.planted import encode, photo
from tests.servers.dataverse import Dataverse


def arrange(folder, hub, stack):
    zips = volumes(v4_files(drawn_pairs()))
    stack.enter_context(patch.dict(os.environ, SEGDATA_MIRROR=stack.enter_context(Dataverse(zips)).url))
    write_tree(folder, zips | {"bridge.jpg": encode(photo(0), "JPEG")})
    write_tree(folder / "copy_from_the_authors", crack_files())
