import segdata
from segdata.builders.pascal_5i import Pascal5i
from tests.docs import lcsd
from tests.making import crack_files, write_tree


def arrange(folder, hub, stack):
    lcsd.arrange(folder, hub, stack)
    segdata.prepare("pascal_5i", source=Pascal5i.standin(folder / "shapes").source, name="shapes")
    segdata.prepare("folder", source=write_tree(folder / "my_cracks", crack_files()), name="my_cracks")
