"""Machine-wide locks that keep separate runs from disturbing each other's times."""

import hashlib
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from hetbench.devices.info import DeviceInfo
from hetbench.support.locks import hold_lock

# Not under the cache or TMPDIR, which differ between the users and jobs that share a GPU.
LOCK_FOLDER = Path("/tmp")
LOCKS_VARIABLE = "HETBENCH_LOCKS"


def lock_gpu(info: DeviceInfo, report: Callable[[str], None]) -> AbstractContextManager[None]:
    """Wait until no other run is timing on this GPU, through any back end. A CPU has no lock."""
    if not info.is_gpu:
        return nullcontext()
    file = _lock_file(f"card-{hashlib.sha256(info.identity.encode()).hexdigest()[:16]}")
    return hold_lock(file, lambda: report(f"waiting for another run on {info.name}"))


def lock_host(on_wait: Callable[[], None]) -> AbstractContextManager[None]:
    """Wait until no cluster run is measuring, or doing other heavy work, on this host."""
    return hold_lock(_lock_file("host"), on_wait)


def _lock_file(name: str) -> Path:
    return Path(os.environ.get(LOCKS_VARIABLE) or LOCK_FOLDER, f"hetbench-{name}.lock")
