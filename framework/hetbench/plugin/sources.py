"""Fingerprints of Python source, which key the caches of compiled code and of answers."""

import functools
import hashlib
import importlib.util
import re
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from hetbench.hookspecs import ENTRY_POINT_GROUP
from hetbench.support.files import cache_folder

PACKAGE = Path(__file__).resolve().parent.parent
# The parts of hetbench that run inside a plugin's own code.
LIBRARY = (PACKAGE / "jit.py", PACKAGE / "lanes.py", PACKAGE / "sequences.py")
_IMPORT = re.compile(rb"^\s*(?:from\s+(\w+)|import\s+(.+))", re.MULTILINE)


def source_files(module_file: Path) -> list[Path]:
    """The source of a module's top-level package or, for a lone module, of its folder."""
    folder = module_file.resolve().parent
    if not (folder / "__init__.py").exists():
        return [*sorted(folder.glob("*.py")), *LIBRARY]
    while (folder.parent / "__init__.py").exists():
        folder = folder.parent
    return [*sorted(folder.rglob("*.py")), *LIBRARY]


def fingerprint(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes() if file.is_file() else b"").digest())
    return digest.hexdigest()


def numba_cache_folder(module_file: Path) -> Path:
    """numba misses a change to a callee in another file, so any edit gets a new folder."""
    own = source_files(module_file)
    files = dict.fromkeys([*own, *_imported_plugins(own)])
    return cache_folder("numba", fingerprint(files)[:24])


def _imported_plugins(files: Iterable[Path]) -> list[Path]:
    """The source of the installed plugins that these files import, as an extension's may."""
    lines = (
        line for file in files if file.is_file() for line in _IMPORT.findall(file.read_bytes())
    )
    imported = {name.decode() for line in lines for name in re.findall(rb"\w+", b"".join(line))}
    specs = map(importlib.util.find_spec, sorted(imported & _plugin_packages()))
    origins = [Path(spec.origin) for spec in specs if spec and spec.origin]
    return [file for origin in origins for file in source_files(origin)]


@functools.cache
def _plugin_packages() -> set[str]:
    return {p.module.partition(".")[0] for p in metadata.entry_points(group=ENTRY_POINT_GROUP)}
