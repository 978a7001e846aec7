"""Fingerprints of source files.

They key the caches of compiled code and of reference answers, and they show whether a cluster's
worker or a resumed run has the same code.
"""

import contextlib
import functools
import hashlib
import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Self

from hetbench.hookspecs import ENTRY_POINT_GROUP
from hetbench.support.cache_entries import cache_folder
from hetbench.support.errors import CacheError
from hetbench.support.files import cache_root, fingerprint

PACKAGE = Path(__file__).resolve().parent.parent
# The parts of hetbench that run inside a plugin's own code.
LIBRARY = [PACKAGE / f"{name}.py" for name in ("jit", "lanes", "sequences", "support/unpacking")]
KERNEL_SUFFIXES = (".c", ".cc", ".cl", ".cpp", ".cu", ".cuh", ".cxx", ".h", ".hpp", ".inc", ".ptx")
MAX_SEARCHED_FOLDERS = 300  # a lone file may lie in a home folder
_ROOTS = ("/", "/usr", sys.base_prefix)
_SYSTEM = tuple(f"{Path(root, lib)}{os.sep}" for root in _ROOTS for lib in ("lib", "lib64"))
_WORD = re.compile(rb"[\w-]+")
INSTALL_FOLDERS = {"site-packages", "dist-packages"}
_IMPORT = re.compile(rb"^\s*(?:from\s+(\w+)|import\s+(.+))", re.MULTILINE)


def python_files(module_file: Path) -> list[Path]:
    """The Python files of a module's top-level package, and `LIBRARY`.

    For a lone module, they are those in its folder, and in the subfolders that those name.
    """
    home = home_folder(module_file)
    if (home / "__init__.py").exists():
        return [*sorted(home.rglob("*.py")), *LIBRARY]
    files = sorted(home.glob("*.py"))
    texts = (
        file.read_bytes() for file in files if file.is_file() and home.name not in INSTALL_FOLDERS
    )
    words = {os.fsdecode(word) for text in texts for word in _WORD.findall(text)}
    for folder in (folder for folder in sorted(home.iterdir()) if folder.name in words):
        is_package = os.access(folder / "__init__.py", os.F_OK)  # or it may be a huge data set
        for pattern in ["**/*.py"] if is_package else ["*.py", "*/*.py"]:
            files += sorted(folder.glob(pattern))
    return [*files, *LIBRARY]


def home_folder(module_file: Path) -> Path:
    """A module's top-level package, or else the folder that it lies in."""
    return top_package(module_file.resolve()) or module_file.resolve().parent


def is_installed(path: Path) -> bool:
    """Whether a file is a library's, Python's or the system's, and so is not edited in place."""
    return bool(INSTALL_FOLDERS.intersection(path.parts)) or str(path).startswith(_SYSTEM)


def versions_of(paths: Iterable[Path]) -> dict[str, str]:
    """For each file or installed package, text that changes with it."""
    return {str(path): _version(path) for path in paths}


def changed_files(versions: Mapping[str, str]) -> list[str]:
    """Those of `versions_of` that differ now. One that is gone may be a compiler's own product."""
    present = (name for name in versions if os.path.exists(name))  # noqa: PTH110
    return [name for name in present if _version(Path(name)) != versions[name]]


def _version(path: Path) -> str:
    try:
        if path.is_dir():
            return _package_version(path, path.stat().st_ctime_ns)
        return fingerprint([path])[:16]
    except OSError:
        return "unreadable"


@functools.cache
def _package_version(folder: Path, _installed_at: int) -> str:
    sizes = [file.stat().st_size for file in sorted(folder.rglob("*.so"))]
    code = fingerprint(sorted(folder.rglob("*.py")))
    return hashlib.sha256(f"{sizes}{code}".encode()).hexdigest()[:16]


def code_below(module_file: Path, suffixes: Collection[str]) -> list[Path]:
    """The files in and below a module's folder, the nearest first, as far as is quick to read."""
    folders, files = [home_folder(module_file)], []
    for folder in itertools.islice(folders, MAX_SEARCHED_FOLDERS):
        with contextlib.suppress(OSError):
            paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
            files += [path for path in paths if path.suffix in suffixes and path.is_file()]
            folders += [path for path in paths if path.is_dir() and not is_installed(path)]
    return files


def numba_cache_folder(module_file: Path) -> Path:
    """A cache folder that changes with any edit, since numba misses edits in a callee's file."""
    package_files = python_files(module_file)
    files = dict.fromkeys([*package_files, *_imported_plugins(package_files)])
    parts = "numba", fingerprint(files)[:24]
    try:
        return cache_folder(*parts)
    except CacheError:  # the code is then compiled in memory, with a warning
        return cache_root().joinpath(*parts)


@dataclass(frozen=True)
class Source:
    """The version of a module: its release number, and a digest of its `code_files`."""

    origin: str  # the module's name, or the path of a `.py` file
    file: Path
    version: str | None
    digest: str

    @classmethod
    def of(cls, origin: str, file: Path) -> Self:
        points = metadata.entry_points(group=ENTRY_POINT_GROUP)
        versions = (p.dist.version for p in points if p.dist and origin in (p.module, p.dist.name))
        return cls(origin, file, next(versions, None), _code_digest(file))

    @property
    def is_file(self) -> bool:
        return self.origin.endswith(".py")

    @property
    def name(self) -> str:
        return self.file.name if self.is_file else self.origin.partition(".")[0]

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.name, self.version, f"(source {self.digest[:12]})")))

    def is_unchanged(self) -> bool:
        return _code_digest(self.file) == self.digest


def hetbench_source() -> Source:
    return Source.of("hetbench", PACKAGE / "__init__.py")


def code_files(module_file: Path) -> dict[str, Path]:
    """A module's Python and kernel files, by their paths from the folder that imports search.

    For a module in a package, they are all of the top-level package's. For a lone module, they are
    the files and packages in its folder, and the kernels one folder down.
    """
    root = module_file.parent
    if package := top_package(module_file):
        root, files = package.parent, list(package.rglob("*"))
    elif root.name in INSTALL_FOLDERS:
        files = [module_file]
    else:
        files = [*root.glob("*"), *(f for f in root.glob("*/*") if f.suffix in KERNEL_SUFFIXES)]
        files += [file for init in root.glob("*/__init__.py") for file in init.parent.rglob("*")]
    code = (file for file in files if file.suffix in (".py", *KERNEL_SUFFIXES) and file.is_file())
    named = sorted((file.relative_to(root).as_posix(), file) for file in code)
    return {name: file for name, file in named if "/." not in f"/{name}" or file == module_file}


def _code_digest(module_file: Path) -> str:
    files = code_files(module_file)
    return hashlib.sha256(ascii([*files, fingerprint(files.values())]).encode()).hexdigest()


def top_package(module_file: Path) -> Path | None:
    """The folder of a module's top-level package, or None for a lone module."""
    package = None
    for folder in module_file.parents:
        if not (folder / "__init__.py").exists():
            break
        package = folder
    return package


def _imported_plugins(files: Iterable[Path]) -> list[Path]:
    """The Python files of the installed plugins that these files import, as an extension may."""
    lines = (
        line for file in files if file.is_file() for line in _IMPORT.findall(file.read_bytes())
    )
    imported = {name.decode() for line in lines for name in re.findall(rb"\w+", b"".join(line))}
    specs = map(importlib.util.find_spec, sorted(imported & _plugin_packages()))
    origins = [Path(spec.origin) for spec in specs if spec and spec.origin]
    return [file for origin in origins for file in python_files(origin)]


@functools.cache
def _plugin_packages() -> set[str]:
    return {p.module.partition(".")[0] for p in metadata.entry_points(group=ENTRY_POINT_GROUP)}
