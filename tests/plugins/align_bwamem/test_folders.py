"""The aligner's folders import one way, in the order of the package's docstring."""

import ast
import re
from pathlib import Path

import align_bwamem

PACKAGE = Path(align_bwamem.__file__).parent
FOLDERS = re.findall(r"^    (\w+)/ ", align_bwamem.__doc__, re.M)


def folders_imported_by(folder):
    trees = (ast.parse(path.read_text()) for path in (PACKAGE / folder).glob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    names = (f"{node.module}.{alias.name}".split(".") for node in nodes for alias in node.names)
    return {parts[1] for parts in names if parts[0] == "align_bwamem"} & {*FOLDERS} - {folder}


def test_a_folder_imports_only_from_those_below_it():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == {*FOLDERS} - {"kernels"}
    for number, folder in enumerate(FOLDERS):
        assert folders_imported_by(folder) <= {*FOLDERS[number + 1 :]}, folder


def test_the_reference_imports_only_the_index_of_what_the_other_variants_use():
    assert folders_imported_by("reference") == {"index"}
