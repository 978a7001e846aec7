"""Writes a new plugin from the files in `template/`."""

import importlib.util
import keyword
import os
import re
import sys
from pathlib import Path
from string import Template

from hetbench.plugin.registry import installed_plugins
from hetbench.support.errors import InputError

TEMPLATE = Path(__file__).parent / "template"
OWN_FOLDERS = ("benchmarks", "src", "tests")


def write_plugin(name: str, folder: Path) -> list[Path]:
    """Write all the files or, if anything is in the way, none. Return their paths."""
    module = name.replace("-", "_")
    if not re.fullmatch(r"[A-Za-z]([\w-]{0,62}[A-Za-z0-9])?", name, re.ASCII):
        raise InputError(
            f"{name!r} cannot name a plugin; use up to 64 letters, digits, '_' and '-', "
            "beginning with a letter and ending with a letter or digit"
        )
    texts = {
        folder / _target(source, module): Template(source.read_text(encoding="utf-8"))
        for source in sorted(TEMPLATE.rglob("*.in"))
    }
    for path in texts:
        files = (parent for parent in path.parents if not parent.is_dir())
        if obstacle := next(filter(os.path.lexists, (path, *files)), None):
            raise InputError(f"{obstacle}: exists, so nothing was written; choose another name")
    if _is_taken(module) or name in installed_plugins():
        raise InputError(
            f"{name!r} is taken by Python or an installed package; choose another name"
        )
    for path, text in texts.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text.safe_substitute(name=name, module=module))
    return list(texts)


def _target(source: Path, module: str) -> str:
    return str(source.relative_to(TEMPLATE).with_suffix("")).replace("MODULE", module)


def _is_taken(module: str) -> bool:
    if keyword.iskeyword(module) or module in (*sys.stdlib_module_names, *OWN_FOLDERS):
        return True
    spec = importlib.util.find_spec(module)
    return bool(spec and spec.origin)  # a bare folder of that name has no origin
