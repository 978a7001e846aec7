"""The built-in plugins and the examples use only the public API."""

import ast
import inspect
import re

import pytest

import hetbench
from support import ROOT

PUBLIC = {*hetbench.__all__, "jit", "lanes", "sequences", "history"}
SOURCES = [
    *ROOT.glob("plugins/**/*.py"),
    *ROOT.glob("examples/**/*.py"),
    *ROOT.glob("framework/hetbench/scaffold/template/**/*.py.in"),
]


def private_uses(source):
    """Through an import statement, an attribute of the package, or a module's name in a string."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    aliases = {"hetbench", *(alias.asname for alias in imports if alias.name == "hetbench")}
    names = [alias.name for alias in imports]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and not node.level:
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in aliases:
            names.append(f"hetbench.{node.attr}")
        elif isinstance(node, ast.Constant) and re.fullmatch(r"[\w.]+", str(node.value)):
            names.append(str(node.value))
    paths = [name.split(".")[1:] for name in names if name.startswith("hetbench.")]
    return [p for p in paths if p[0] not in PUBLIC or any(part.startswith("_") for part in p)]


def test_plugins_import_only_the_public_api():
    assert {"align_bwamem", "motif_pb"} <= {path.parent.name for path in SOURCES}
    found = {path: private_uses(path.read_text().replace("$", "")) for path in SOURCES}
    assert {path: uses for path, uses in found.items() if uses} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import hetbench.worker.checks.gate",
        "def late():\n    from hetbench.devices.base import Device",
        "from hetbench import registry",
        "from hetbench.jit import _compiled",
        "import hetbench as h; h.sources.PACKAGE",
        "importlib.import_module('hetbench.support.files')",
    ],
)
def test_a_private_import_is_found(source):
    assert private_uses(source)


def test_the_generated_reference_has_words_for_every_public_class_and_function():
    public = [getattr(hetbench, name) for name in hetbench.__all__]
    public += [getattr(hetbench.hookspecs, name) for name in hetbench.hookspecs.HOOKS]
    defined = [item for item in public if inspect.isclass(item) or inspect.isfunction(item)]
    # A dataclass or a named tuple with no docstring gets its signature as one.
    bare = [
        item for item in defined if not item.__doc__ or item.__doc__.startswith(f"{item.__name__}(")
    ]
    assert bare == []
