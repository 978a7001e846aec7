"""Fingerprints of Python source, which key the caches of compiled code and of answers."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from hetbench.files import cache_folder

PACKAGE = Path(__file__).resolve().parent
# The parts of hetbench that run inside a plugin's own code.
LIBRARY = (PACKAGE / "jit.py", PACKAGE / "sequences.py")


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
    return cache_folder("numba", fingerprint(source_files(module_file))[:24])
