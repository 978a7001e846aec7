"""A benchmark for each variant of each installed plugin.

asv runs this file, from the working tree, against every commit. So it must also load where that
commit's hetbench has no generator, or lacks a plugin, variant or workload.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from asv_runner.benchmarks.mark import SkipNotImplemented

if find_spec("hetbench.history"):
    from hetbench.history.suite import generate

    globals().update(generate(__name__))


def __getattr__(name: str) -> type:
    """Stands in for a benchmark that a later commit has, and skips."""
    if name.startswith("_") or "__" not in name:
        raise AttributeError(name)

    def skip(*_: Any) -> None:
        raise SkipNotImplemented(f"this commit has no {name}")

    metrics = ("track_total", "track_kernel", "track_peak_device_memory")
    # asv calls one class's `setup_cache` for the whole suite, so this must return what theirs do.
    members = {**dict.fromkeys(metrics, skip), "setup_cache": lambda _: str(Path.cwd())}
    return type(name, (), members)
