"""Lists the code that a worker has imported, loaded or compiled."""

import sys
from collections.abc import Iterable
from pathlib import Path

from hetbench.plugin.sources import INSTALL_FOLDERS, is_installed
from hetbench.worker.commands import Usage

# Importing these opens no device. Of PyCUDA, that is true only without `autoinit` and its like.
FORK_SAFE = {"cupti", "cupy", "jax", "ml_dtypes", "numba", "numpy", "pandas", "pycuda.driver"}
FORK_SAFE |= {"pynvml", "pyopencl", "scipy", "torch", "triton"}


def is_fork_safe(module: str) -> bool:
    return module in FORK_SAFE or module.partition(".")[0] in FORK_SAFE


def list_usage(compiled: Iterable[Path]) -> Usage:
    files, libraries, seen = set(compiled), [], set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str):
            continue
        if is_fork_safe(name):
            libraries.append(name)
        if (package := name.partition(".")[0]) in seen:
            continue
        path = Path(file).absolute()
        if INSTALL_FOLDERS.intersection(path.parts):
            files.add(next(filter(_is_package, (path, *path.parents))))
            seen.add(package)
        elif not (package == "hetbench" or is_installed(path)):
            files.add(path)
    return Usage(files | _own_shared_libraries(), libraries)


def _is_package(path: Path) -> bool:
    return path.parent.name in INSTALL_FOLDERS


def _own_shared_libraries() -> set[Path]:
    maps = Path("/proc/self/maps")
    lines = maps.read_text(errors="surrogateescape").splitlines() if maps.exists() else []
    mapped = {line[line.index("/") :] for line in lines if "/" in line and ".so" in line}
    return {path for path in map(Path, mapped) if not is_installed(path)}
