"""Names what limits a variant: from the counters if there are any, or else from declared work."""

from hetbench.devices.launches import WARP
from hetbench.report import units
from hetbench.results.row import Row
from hetbench.tools.profile.findings import Counters, Kernel, Limit

SATURATED = 0.6  # a unit that is this busy is the limit; below that, warps are mostly waiting
# A busy unit keeps those that feed it busy too. So of the units within this share of the busiest,
# the first in the order of `nsight.UNITS` is named.
NEARLY = 0.85
# Spills matter if they are this share of the traffic to memory, and this many 32-byte sectors for
# each instruction. One spilled register of a warp is four sectors, so that is one in forty.
SPILLED_SHARE, SPILLED_SECTORS = 0.5, 0.1
MANY_LOCAL_BYTES = 64  # more than the stack frame of a call, such as sinf's for huge angles
LAUNCH_SECONDS = 5e-6  # a shorter kernel is mostly its own start and end
LOW_OCCUPANCY, MOST_THREADS = 0.3, 0.5 * WARP
ARITHMETIC = ("arithmetic", "cores", "functions")  # how the names of those units end
CEILINGS = {
    "copy": "memory bandwidth",
    "random_read": "random reads of memory",
    "cached_read": "random reads of the cache",
    "popcount": "population counts",
    "float32": "float32 arithmetic",
    "float64": "float64 arithmetic",
}
STALLS = {
    "long_scoreboard": "for global memory",
    "lg_throttle": "to queue their accesses to global memory",
    "short_scoreboard": "for shared memory or special functions",
    "mio_throttle": "to queue their accesses to shared memory",
    "barrier": "at barriers",
    "membar": "at memory fences",
    "wait": "for the instruction before",
    "math_pipe_throttle": "for an arithmetic unit",
    "gmma": "for the tensor cores",
    "no_instruction": "for instructions to be fetched",
    "branch_resolving": "for branches",
}


def name_limit(row: Row, kernels: list[Kernel], multiprocessors: int) -> Limit:
    """The limit of the kernel that takes longest, which is the first."""
    top = kernels[0] if kernels else None
    subject = top.name if top else row.variant
    if top and len(kernels) > 1:
        subject += f", at {units.share(top.share)} of the time,"
    counters = top.counters if top else None
    found = _by_counters(top, counters) if top and counters else _by_declared_work(row, top)
    if not found and top and row.device_kind == "gpu":
        found = _by_launch(top, multiprocessors)
    if not found and top and counters:
        found = _by_waiting(top, counters)
    if not found:
        share = f"it reaches {units.share(row.ceiling_share)} of the {row.ceiling} ceiling"
        known = share if row.ceiling_share else "it has no counters, and no work with a ceiling"
        return Limit("unknown", f"{_outside(row)}The limit of {subject} is unknown: {known}.")
    name, evidence = found
    return Limit(name, f"{_outside(row)}{subject} is limited by {name}: {evidence}.")


def _outside(row: Row) -> str:
    """A sentence for a variant whose kernels are the lesser part of the time that counts."""
    if row.metric != "total" or not (row.seconds and row.kernel and row.total):
        return ""
    copying = (row.seconds["upload"] or 0) + (row.seconds["download"] or 0)
    parts = {"transfers": copying, "the host": row.total - copying - row.kernel}
    part = max(parts, key=parts.__getitem__)
    if parts[part] <= row.kernel:
        return ""
    outside, inside = units.share(parts[part] / row.total), units.share(row.kernel / row.total)
    return f"Of total, {outside} goes to {part}, and only {inside} to kernels. "


def _by_counters(kernel: Kernel, counters: Counters) -> tuple[str, str] | None:
    loads = counters.loads
    highest = max(loads.values())
    nearly_as_busy = (name for name, load in loads.items() if load >= NEARLY * highest)
    unit = next(nearly_as_busy) if highest >= SATURATED else None
    spills = (
        counters.local_share >= SPILLED_SHARE and counters.local_per_instruction >= SPILLED_SECTORS
    )
    if spills and not (unit and unit.endswith(ARITHMETIC)):
        share = units.share(counters.local_share)
        return (
            "register spills",
            f"{share} of its memory traffic is to local memory{_frame(kernel)}",
        )
    if not unit:
        return None
    evidence = f"it uses {units.share(loads[unit])} of that peak"
    if 0 < counters.active_threads < MOST_THREADS:
        evidence += f", with only {counters.active_threads:.0f} of a warp's {WARP} threads active"
    return unit, evidence


def _by_declared_work(row: Row, kernel: Kernel | None) -> tuple[str, str] | None:
    if row.ceiling and (row.ceiling_share or 0) >= SATURATED:
        name = CEILINGS.get(row.ceiling, "tensor cores")
        name = "L2 cache bandwidth" if row.ceiling == "copy" and row.fitted_in_l2 else name
        share = units.share(row.ceiling_share)
        return name, f"the declared work runs at {share} of the {row.ceiling} ceiling"
    local_bytes = kernel.launch.local_bytes if kernel and kernel.launch else None
    if kernel and row.device_kind == "gpu" and (local_bytes or 0) >= MANY_LOCAL_BYTES:
        return (
            "register spills",
            f"likely, as no declared work nears a ceiling{_frame(kernel)}",
        )
    return None


def _by_launch(kernel: Kernel, multiprocessors: int) -> tuple[str, str] | None:
    if (seconds := kernel.seconds / (kernel.launches or 1)) < LAUNCH_SECONDS:
        return "launch latency", f"a launch takes only {units.duration(seconds)}; fuse or batch it"
    if kernel.launch and kernel.launch.blocks < SATURATED * multiprocessors:
        blocks = f"{kernel.launch.blocks:,} block(s)"
        return "too few blocks", f"its {blocks} cannot fill {multiprocessors} multiprocessors"
    return None


def _by_waiting(kernel: Kernel, counters: Counters) -> tuple[str, str]:
    unit = max(counters.loads, key=counters.loads.__getitem__)
    evidence = f"its highest load is {units.share(counters.loads[unit])}, of {unit}"
    if counters.stall:
        evidence += f"; warps mostly wait {STALLS.get(counters.stall, f'in {counters.stall}')}"
    if counters.occupancy < LOW_OCCUPANCY:
        is_capped = kernel.occupancy and kernel.occupancy.share < LOW_OCCUPANCY
        cause = f", held down by {kernel.occupancy.limit}" if kernel.occupancy and is_capped else ""
        evidence += f"; occupancy is {units.share(counters.occupancy)}{cause}"
    return "latency", evidence


def _frame(kernel: Kernel) -> str:
    if not (kernel.launch and kernel.launch.local_bytes):
        return ""
    size = units.memory(kernel.launch.local_bytes)
    return f", and each thread keeps {size} of spills or indexed arrays outside its registers"
