from segdata.builders.folder import Folder
from tests.making import crack_files


def arrange(folder, hub, stack):
    hub.repos["Chrisathy/LCSD"] = crack_files()
    Folder.standin(folder / "segdata-demo/synthetic_folder")
