"""The machine and the software of a run, for the result file."""

import contextlib
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from hetbench.support.git import try_git

LIBRARIES = (
    "hetbench", "numpy", "numba", "llvmlite", "pluggy", "pycuda", "pyopencl", "scipy", "torch",
    "triton", "jax", "jaxlib", "cupy", "cupy-cuda12x", "cupy-cuda13x",
)  # fmt: skip


def describe_machine() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for library in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return {"host": platform.node(), "platform": platform.platform(), "versions": versions}


def describe_environment(plugin_file: Path) -> dict[str, Any]:
    # An untracked plugin, such as one installed in a .venv, may be inside an unrelated repository.
    is_tracked = try_git(plugin_file.parent, "ls-files", "--", plugin_file.name)
    commit = try_git(plugin_file.parent, "rev-parse", "HEAD") if is_tracked else None
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        **describe_machine(),
        "commit": commit,
        "dirty": bool(try_git(plugin_file.parent, "status", "--porcelain")) if commit else None,
    }
