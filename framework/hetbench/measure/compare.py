"""`compare`, the function behind `bench compare`."""

import dataclasses
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from hetbench.devices.discovery import find_devices
from hetbench.devices.info import usable_cores
from hetbench.errors import HetbenchError, InputError, InputWarning
from hetbench.measure.environment import describe_environment
from hetbench.measure.plan import (
    plan_cases,
    plan_workloads,
    split_params,
    with_caches,
    with_options,
)
from hetbench.registry import load_plugin
from hetbench.results.row import Row
from hetbench.results.run import Run

DEFAULT_TIMEOUT_SECONDS = 3600.0


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a comparison. `run` holds the rows that were finished."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


def compare(
    plugin: str | Path,
    *,
    workloads: Sequence[str] = (),
    params: Mapping[str, object] | None = None,
    variants: Sequence[str] = (),
    devices: Sequence[str] = (),
    threads: int | None = None,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    quick: bool = False,
    processes: int | None = None,
    caches: Sequence[str] = (),
    progress: Callable[[float, float, str], None] | None = None,
    on_row: Callable[[Row], None] | None = None,
) -> Run:
    """Verify and time a plugin's variants. The arguments are those of `bench compare`.

    `params` holds the workload's parameters and the variants' options, and a list as a value is a
    sweep. `progress` receives the rows done, the rows in all and the current activity, and `on_row`
    each finished row. Bad usage or input raises `InputError`; a variant that is wrong or fails is a
    row with that status.
    """
    # These bring in NVML and more, which `import hetbench` should not wait for.
    from hetbench.measure.comparison import Comparison, Settings
    from hetbench.measure.sampling import QUICK, THOROUGH

    check_numbers(threads, processes, seed, timeout)
    loaded = load_plugin(plugin)
    description = loaded.description
    chosen = [loaded.variant(name) for name in unique_names(variants)] or description.variants
    for name in () if variants else loaded.broken:
        message = f"{name} is broken, so any variant that it adds is left out; see `bench list`"
        warnings.warn(message, InputWarning, stacklevel=2)
    params, options = split_params(description, chosen, params or {})
    planned = plan_workloads(description, unique_names(workloads), params, int(seed))
    inventory = find_devices() if devices else find_devices(v.backend for v in chosen)
    cases = plan_cases(chosen, inventory, unique_names(devices), named=bool(variants))
    cases = with_options(with_caches(cases, unique_names(caches)), options)
    environment = describe_environment(loaded.subject.file, inventory)
    policy = QUICK if quick else THOROUGH
    if processes:
        policy = dataclasses.replace(policy, processes=processes, is_exact=True)
    rows: list[Row] = []

    def on_activity(share: float, activity: str) -> None:
        if progress:
            progress(len(rows) + share * len(cases), len(planned) * len(cases), activity)

    settings = Settings(int(threads or usable_cores()), timeout, policy, on_activity)
    try:
        for workload in planned:
            with tempfile.TemporaryDirectory(prefix="hetbench-") as folder:
                comparison = Comparison(loaded, workload, settings, Path(folder))
                try:
                    comparison.measure(cases)
                finally:
                    for row in comparison.rows():
                        rows.append(row)
                        if on_row:
                            on_row(row)
    except KeyboardInterrupt:
        raise Interrupted(Run(rows, environment, interrupted=True)) from None
    except HetbenchError as error:
        error.run = Run(rows, environment, interrupted=True)
        raise
    return Run(rows, environment)


def unique_names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def check_numbers(threads: int | None, processes: int | None, seed: int, timeout: float) -> None:
    for name, count in (("threads", threads), ("processes", processes)):
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, not {count}")
    if seed < 0:
        raise InputError(f"seed must be at least 0, not {seed}")
    if not timeout > 0:
        raise InputError(f"timeout must be more than 0 seconds, not {timeout:g}")
