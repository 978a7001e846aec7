"""The framework's imports run one way, in the order in which docs/development.md lists it."""

import ast
import graphlib
import re

from support import ROOT

HOST = ROOT / "framework" / "hetbench"
PUBLIC = {"__init__", "__main__", "hookspecs", "jit", "lanes", "sequences"}
MODULES = {
    ".".join(path.relative_to(HOST).with_suffix("").parts).removesuffix(".__init__"): path
    for path in HOST.rglob("*.py")
}


def imported_by(path):
    """The framework's modules that a file imports anywhere, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hetbench"):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}".removeprefix("hetbench.")
                yield whole if whole in MODULES else whole.rpartition(".")[0]


def test_a_folder_imports_only_from_those_below_it():
    rows = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/development.md").read_text(), re.M)
    layers = {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)/`", row)}
    assert {path.stem for path in HOST.glob("*.py")} == PUBLIC
    upward = [
        f"{name} imports {other}"
        for name, path in MODULES.items()
        for other in imported_by(path)
        if not PUBLIC & {(own := name.partition(".")[0]), (folder := other.partition(".")[0])}
        and layers[folder] < layers[own]
    ]
    assert upward == []


def test_no_modules_import_each_other_and_no_folder_is_crowded():
    graph = {name: set(imported_by(path)) for name, path in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)
    assert [path.parent for path in MODULES.values() if len([*path.parent.glob("*.py")]) > 15] == []
