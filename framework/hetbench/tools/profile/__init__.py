"""`profile`, the function behind `bench profile`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from hetbench.devices.compilers.symbols import find_symbol
from hetbench.devices.cuda.cupti import kernel_names
from hetbench.devices.launches import Launches
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import PASS, PASSES
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import load_plugin
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.session import plan
from hetbench.session.candidate import Candidate
from hetbench.session.ceilings import measure_ceilings
from hetbench.session.session import Session
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import DeviceError, InputError
from hetbench.support.files import check_writable
from hetbench.tools.profile import nsight
from hetbench.tools.profile.findings import Counters, Kernel, Profile
from hetbench.tools.profile.limits import name_limit
from hetbench.tools.winners import Winners
from hetbench.worker.commands import DescribeLaunches

OPENCL_LACKS = "OpenCL does not tell a kernel's registers or occupancy, and has no counters"


@cache_session()
def profile(
    plugin: str | Path | Benchmark,
    variant: str,
    *,
    workload: str | None = None,
    params: Mapping[str, object] | None = None,
    device: str | None = None,
    tuned: str | Path | None = None,
    cache: str = "warm",
    counters: bool = True,
    report: str | Path | None = None,
    threads: int | None = None,
    seed: int = 0,
    timeout: float = plan.DEFAULT_TIMEOUT_SECONDS,
    on_activity: Callable[[str], None] = lambda _: None,
) -> Profile:
    """Verify and time one variant, and say what limits it. The arguments are `bench profile`'s.

    Nsight Compute's report is kept only if `report` names a file. A variant that is wrong or fails
    raises nothing: the profile has its `row`, and no more. Of a plugin with `gradients`, the
    forward pass is profiled unless `params` names the other.
    """
    plan.check_numbers(seed)
    loaded, report = load_plugin(as_plugin(plugin)), Path(report) if report else None
    description = loaded.description
    params, options = plan.split_params(description, [loaded.variant(variant)], params or {})
    if description.gradients:
        params.setdefault(PASS, PASSES[0])
    first, *more = plan.plan_workloads(description, [workload] if workload else [], params, seed)
    if more:
        raise InputError("a profile is of one workload, with one value of each parameter")
    winners = Winners(Path(tuned), description.name) if tuned else None
    if report and counters:
        check_writable(report)
    devices = [device] if device else []
    with Session(
        devices=devices, threads=threads, timeout=timeout, on_activity=on_activity
    ) as session:
        task = session.prepare(loaded, first, plan.DEFAULT_INPUTS)
        candidate = task.add(variant, options=options, cache=cache)
        if winners:
            candidate = task.add_case(winners.applied(candidate.case, first))
        if obstacle := candidate.case.obstacle(first):
            raise InputError(f"variant {variant} cannot be profiled: {obstacle}")
        row = candidate.sample()
        if not row.total:
            return Profile(row)
        missing: list[str] = []
        row = _with_ceilings(row, candidate, missing, on_activity)
        launches = _launches(candidate)
        found = _counters(candidate, report, missing) if counters else {}
    info = candidate.slot.device
    missing += _gaps(info.backend, launches, found)
    kernels = _kernels(row, launches, found)
    limit = name_limit(row, kernels, info.compute_units)
    return Profile(row, kernels, limit, missing, str(report) if found and report else None)


def _launches(candidate: Candidate) -> Launches:
    if candidate.slot.device.backend == "cpu":
        return Launches([])
    return candidate.observe(DescribeLaunches())


def _counters(candidate: Candidate, report: Path | None, missing: list[str]) -> dict[str, Counters]:
    try:
        if candidate.slot.device.backend == "cuda":
            return nsight.collect(candidate, report)
    except nsight.NoCountersError as error:
        missing.append(f"the counters: {error}")
    return {}


def _gaps(backend: str, launches: Launches, counters: Mapping[str, Counters]) -> Iterator[str]:
    """What the launches and the counters cannot show, and why."""
    if backend == "opencl":
        yield OPENCL_LACKS
    if launches.obstacle:
        what = "the kernels' times outside the profiler" if counters else "the kernels"
        yield f"{what}: {launches.obstacle}"
    if backend == "cuda" and any(launch.local_bytes is None for launch in launches.launches):
        yield "the size of spills, which this library does not tell"
    if sum(kernel.launches for kernel in counters.values()) >= nsight.MAX_LAUNCHES:
        yield f"the counters of any launch after the first {nsight.MAX_LAUNCHES}"


def _with_ceilings(
    row: Row, candidate: Candidate, missing: list[str], report: Callable[[str], None]
) -> Row:
    """The row with the ceilings of its declared work, which are measured if they never were."""
    work, device, rates = row.work_amounts or {}, candidate.slot.device, candidate.slot.ceilings
    if not work:
        missing.append("rates against the ceilings: the plugin declares no `work`")
        return row
    if not rates and device.is_library_only:
        missing.append("the ceilings: measuring them takes PyCUDA and nvcc")
        return row
    if not rates:
        report(f"measuring the ceilings of {device.name}, once")
        try:
            rates = measure_ceilings(device, report)
        except DeviceError as error:
            missing.append(str(error))
            return row
    if lacking := [name for name in work if name not in rates]:
        missing.append(f"a ceiling of {' and '.join(lacking)} for {device.label}")
    return replace(row, ceiling_rates={name: rates[name] for name in work if name in rates})


def _kernels(row: Row, launches: Launches, counters: Mapping[str, Counters]) -> list[Kernel]:
    """The slowest first. If only Nsight Compute saw the kernels, its times and sizes are used."""
    by_name, times = grouped(launches.launches, lambda launch: launch.kernel), row.kernels or {}
    if counters and not by_name:
        names = kernel_names(counters)
        by_name = {
            names[symbol]: [counted.launch] * counted.launches
            for symbol, counted in counters.items()
        }
        times = {names[symbol]: counted.seconds for symbol, counted in counters.items()}
    kernels, whole = [], sum(times.values())
    for name, seconds in sorted(times.items(), key=lambda pair: -pair[1]):
        kernel = Kernel(name, seconds, seconds / whole if whole else 0.0)
        if its_launches := by_name.get(name):
            kernel.launches = len(its_launches)
            kernel.launch = max(its_launches, key=lambda launch: launch.blocks)
            if launches.multiprocessor:
                kernel.occupancy = launches.multiprocessor.occupancy(kernel.launch)
            with contextlib.suppress(DeviceError):  # its name fits several symbols
                kernel.counters = counters.get(find_symbol(counters, kernel.launch.symbol) or "")
        kernels.append(kernel)
    return kernels
