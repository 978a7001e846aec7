"""`compare`, the function behind `bench compare`."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hetbench.measure.environment import describe_environment
from hetbench.measure.plan import plan_workloads, split_params, with_caches, with_options
from hetbench.plugin.declarations import Workload
from hetbench.plugin.registry import load_plugin
from hetbench.results.row import Row
from hetbench.results.run import Run
from hetbench.support.errors import HetbenchError, InputError, InputWarning
from hetbench.support.files import check_writable

if TYPE_CHECKING:
    from hetbench.cluster import Cluster
    from hetbench.measure.venue import Order, Venue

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
    cluster: "Cluster | None" = None,
    json: str | Path | None = None,
    resume: str | Path | None = None,
) -> Run:
    """Verify and time a plugin's variants. The arguments are those of `bench compare`.

    `params` holds the workload's parameters and the variants' options, and a list as a value is a
    sweep. `progress` receives the rows done, the rows in all and the current activity, and `on_row`
    each finished row. `cluster` may also be a Dask `Client`. The file `json`, or else `resume`, is
    written whenever a row finishes. Bad usage or input raises `InputError`; a variant that is wrong
    or fails is a row with that status.
    """
    # These bring in NVML and more, which `import hetbench` should not wait for.
    from hetbench.measure.comparison import Settings
    from hetbench.measure.ledger import Ledger
    from hetbench.measure.resuming import Earlier, describe_request
    from hetbench.measure.venue import Listener, Order
    from hetbench.worker.sampling import QUICK, THOROUGH

    check_numbers(threads, processes, seed, timeout)
    if output := json or resume:
        check_writable(Path(output))
    loaded = load_plugin(plugin)
    description = loaded.description
    chosen = [loaded.variant(name) for name in unique_names(variants)] or description.variants
    for name in () if variants else loaded.broken:
        message = f"{name} is broken, so any variant that it adds is left out; see `bench list`"
        warnings.warn(message, InputWarning, stacklevel=2)
    params, options = split_params(description, chosen, params or {})
    planned = plan_workloads(description, unique_names(workloads), params, int(seed))
    policy = QUICK if quick else THOROUGH
    if processes:
        policy = dataclasses.replace(policy, processes=processes, is_exact=True)
    settings = Settings(int(threads) if threads else None, timeout, policy)
    devices, caches = unique_names(devices), unique_names(caches)
    order = Order(loaded, chosen, bool(variants), options, devices, caches, settings)
    report = progress or (lambda *_: None)
    earlier = Earlier(resume) if resume else None

    def on_start(activity: str) -> None:
        report(0, 1, activity)

    def on_activity(under_way: float, activity: str) -> None:
        done, total = ledger.progress()
        report(done + under_way, total, activity)

    def on_workload(workload: Workload) -> None:
        for row in ledger.rows_of(workload):
            if on_row:
                on_row(row)

    with _venue(order, cluster, earlier.environment if earlier else {}, on_start) as venue:
        cases = with_options(with_caches(venue.cases(), caches), options)
        environment = describe_environment(loaded.subject.file) | dict(venue.describe())
        environment["request"] = describe_request(order, planned, cases, environment)
        kept: list[Row] = []
        if earlier:
            earlier.check_request(environment["request"])
            with venue.working_here():
                kept = earlier.rows(loaded, planned, on_start)
            environment |= earlier.history()
        ledger = Ledger(planned, cases, environment, kept, Path(output) if output else None)
        is_whole = False
        try:
            venue.measure(ledger, Listener(on_activity, on_workload))
            is_whole = True
        except KeyboardInterrupt:
            raise Interrupted(ledger.run(interrupted=True)) from None
        except HetbenchError as error:
            error.run = ledger.run(interrupted=True)
            raise
        finally:
            run = ledger.close(interrupted=not is_whole)
    return run


@contextlib.contextmanager
def _venue(
    order: "Order",
    cluster: "Cluster | None",
    earlier: Mapping[str, Any],
    report: Callable[[str], None],
) -> Iterator["Venue"]:
    from hetbench.cluster import connect
    from hetbench.measure.venue import ThisMachine

    if cluster is None:
        yield ThisMachine(order)
        return
    with connect(cluster) as client:
        from hetbench.cluster.venue import on_cluster

        with on_cluster(client, order, earlier, report) as venue:
            yield venue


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
