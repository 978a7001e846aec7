"""The framework's imports run one way, as docs/development.md lists its packages."""

import ast
import re

from support import ROOT

HOST = ROOT / "framework" / "hetbench"
PUBLIC = {"__init__", "__main__", "hookspecs", "jit", "lanes", "sequences"}


def test_a_package_imports_only_from_its_own_row_and_those_below():
    rows = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/development.md").read_text(), re.M)
    layers = {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)/`", row)}
    assert {path.stem for path in HOST.glob("*.py")} == PUBLIC
    upward = []
    for path in HOST.glob("*/**/*.py"):
        own = layers[path.relative_to(HOST).parts[0]]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hetbench"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    if name not in PUBLIC and layers[name] < own:
                        upward.append(f"{path.relative_to(HOST)} imports {name}")
    assert upward == []
