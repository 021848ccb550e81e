from segdata.builders.lcsd import Lcsd
from tests.making import read_tree, write_tree, zip_bytes


def arrange(folder, hub, stack):
    standin = Lcsd.standin(folder)
    hub.repos["Chrisathy/LCSD"] = read_tree(standin.source)
    write_tree(folder, {"LCSD.zip": zip_bytes(read_tree(standin.source))})
