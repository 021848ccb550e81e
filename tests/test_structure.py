import ast
import inspect
import pkgutil
from importlib import import_module

import pytest

import segdata
from segdata.building.registry import builder_names
from segdata.cli.main import COMMANDS, _Parser
from segdata.metrics.registry import METRICS
from tests.conftest import ROOT
from tests.files import python

# Lowest first. A part may import its own layer and those above it in this list.
LAYERS = [
    {"version", "errors", "compiling", "seeding", "components", "digests", "limits", "options", "output", "workers"},
    {"masks", "geometry", "sources", "lowlight", "baselines"},
    {"grouping", "splits", "counts"},
    {"store"},
    {"building"},
    {"sampling", "metrics", "scripts"},
    {"scoring", "auditing", "reports"},
    {"tour"},
    {"cli", "__init__", "__main__"},
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("segdata."))


def test_imports_go_one_way_and_the_core_never_imports_a_builder():
    level = {part: at for at, parts in enumerate(LAYERS) for part in parts}
    for path in (ROOT / "segdata").rglob("*.py"):
        part = path.relative_to(ROOT / "segdata").parts[0].removesuffix(".py")
        if part not in ("builders", *METRICS):
            assert [name for name in imported_parts(path) if level.get(name, 99) > level[part]] == [], path
    for path in (ROOT / "builders").rglob("*.py"):
        assert [name for name in imported_parts(path) if level.get(name, 0) > level["building"]] == [], path


def test_no_submodule_shares_a_public_name():
    modules = {module.name for module in pkgutil.iter_modules(segdata.__path__)}
    assert not modules & {*dir(segdata), *builder_names(), *METRICS}
    assert all(getattr(segdata, name) for name in dir(segdata))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_a_python_twin_with_its_option_names(command):
    name, parser = command.replace("-", "_"), _Parser(add_help=False)
    import_module(f"segdata.cli.commands.{name}").configure(parser, [command])
    parameters = inspect.signature(getattr(segdata, name)).parameters
    own = {action.dest for group in parser._action_groups[:2] for action in group._group_actions}
    assert own <= parameters.keys() or "options" in parameters
    assert {key for key, held in parameters.items() if held.kind != held.VAR_KEYWORD} <= own
    assert parser.format_help()


@pytest.mark.parametrize(
    ("words", "heavy"),
    [
        (["--help"], ["numpy", "pyarrow"]),
        (
            ["score", "{}/val/mask", "--dataset", "tiny"],
            ["datasets", "pandas", "scipy", "rasterio", "shapely", "huggingface_hub", "numba"],
        ),
    ],
)
def test_quick_commands_import_nothing_heavy(tiny, words, heavy):
    log = python("-X", "importtime", "-m", "segdata", *(word.format(tiny) for word in words)).stderr
    assert not {line.rpartition("|")[2].strip() for line in log.splitlines()} & set(heavy)
