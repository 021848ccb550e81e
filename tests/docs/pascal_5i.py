from segdata.builders.pascal_5i import Pascal5i


def arrange(folder, hub, stack):
    Pascal5i.standin(folder).source.rename(folder / "VOCdevkit")
