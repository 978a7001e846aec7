"""The cores and memory that this process may use, and how libraries are held to some threads.

A variant's threads bind `device.map`, PoCL, numba, OpenMP, BLAS, PyTorch and JAX, whatever
`OMP_NUM_THREADS` and the like say. A CPU variant with one thread is also confined to one core,
which covers the threads that it starts itself. An untimed reference, which only supplies the
answer, has all the threads. A request for more than 1,024 threads, and more than the cores, is cut
down with a warning.

Free memory is the least of what the system has available and what each control group leaves, from
the process's own up to the root, in version 1 or 2. A group leaves its limit less its use, and
cached files do not count as use.
"""

import contextlib
import math
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import psutil

from hetbench.support.errors import InputError, InputWarning

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
SLURM_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
MAX_THREADS = 1024  # systems often allow a user 4,096 in all, and each library starts its own
_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")


def visible_cores() -> int:
    """The cores that this process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def usable_cores() -> int:
    """The visible cores, within a container's CPU quota and a Slurm job's allocation."""
    slurm = (os.environ.get(name, "") for name in SLURM_VARIABLES)
    limits = [*_quotas(), *(int(text) for text in slurm if text.isdecimal())]
    return max(min([visible_cores(), *limits]), 1)


def usable_threads(wanted: int | None) -> int:
    """The threads to start when a user asks for this many. With None or 0, the usable cores."""
    if not wanted:
        return usable_cores()
    if wanted < 0:
        raise InputError(f"threads must be at least 1, not {wanted}")
    if wanted > (limit := max(MAX_THREADS, visible_cores())):
        message = f"{wanted:,} threads are more than a process can rely on; {limit:,} are used"
        warnings.warn(message, InputWarning, stacklevel=1)
    return min(int(wanted), limit)


def available_memory() -> int:
    """The bytes of host memory that are available without swapping.

    That includes the limits of a container or a Slurm job, less what is in use there.
    """
    return max(min([int(psutil.virtual_memory().available), *_memory_left()]), 0)


def thread_variables(threads: int) -> dict[str, str]:
    """The environment in which BLAS, OpenMP, numba and JAX start with this many threads."""
    names = [*(f"{library}_NUM_THREADS" for library in _LIBRARIES), "PJRT_NPROC"]
    return dict.fromkeys(names, str(threads))


def _quotas() -> Iterator[int]:
    """The CPU quota of each control group that this process is in, in whole cores."""
    for folder, is_version_1 in _control_groups("cpu"):
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if is_version_1 else ("cpu.max",)
        with contextlib.suppress(OSError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            if quota not in ("max", "-1"):
                yield math.floor(int(quota) / int(period))


def _memory_left() -> Iterator[int]:
    """The bytes left under each control group's limit. The kernel would evict cached files."""
    for folder, is_version_1 in _control_groups("memory"):
        names = ("limit_in_bytes", "usage_in_bytes") if is_version_1 else ("max", "current")
        limit, used, statistics = (_text(folder / f"memory.{name}") for name in (*names, "stat"))
        amounts = {name: int(size) for name, size in map(str.split, statistics.splitlines())}
        # With the groups below, which version 2 always counts.
        prefix = "total_" if is_version_1 else ""
        cached = sum(amounts.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
        if limit.isdecimal():
            # In a container, version 1 also gives the limit of the groups that are out of sight.
            least = min(int(limit), amounts.get("hierarchical_memory_limit", int(limit)))
            yield least - max(int(used or 0) - cached, 0)


def _control_groups(controller: str) -> Iterator[tuple[Path, bool]]:
    """The folders of this process's group and those above, and whether each is of version 1."""
    for line in _text(OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)  # only version 1 names its controllers
        if not controllers or controller in controllers.split(","):
            path, root = Path(group.lstrip("/")), CGROUPS / controller if controllers else CGROUPS
            yield from ((root / folder, bool(controllers)) for folder in (path, *path.parents))


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""
