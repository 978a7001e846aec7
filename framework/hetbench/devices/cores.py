"""How many CPU cores this process may use, and how libraries are held to a number of threads."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
SLURM_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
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


def thread_variables(threads: int) -> dict[str, str]:
    """The environment in which BLAS, OpenMP, numba and JAX start with this many threads."""
    names = [*(f"{library}_NUM_THREADS" for library in _LIBRARIES), "PJRT_NPROC"]
    return dict.fromkeys(names, str(threads))


def _quotas() -> Iterator[int]:
    """The CPU quota of each control group that this process is in, in whole cores."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 1 names its controllers, and has the quota and the period in separate files.
        root = CGROUPS / "cpu" if controllers else CGROUPS
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with contextlib.suppress(OSError):
                quota, period = " ".join((root / folder / n).read_text() for n in names).split()
                if quota not in ("max", "-1"):
                    yield math.floor(int(quota) / int(period))
