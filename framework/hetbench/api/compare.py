"""`compare`, the function behind `bench compare`."""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from hetbench.cluster.connection import Cluster, open_pool
from hetbench.devices.cores import usable_threads
from hetbench.measure import plan
from hetbench.measure.answers import DEFAULT_INPUTS
from hetbench.measure.checkpoint import Checkpoint
from hetbench.measure.environment import describe_environment
from hetbench.measure.executor import Executor, Listener
from hetbench.measure.local import LocalExecutor
from hetbench.measure.pairs import Against, PairedExecutor
from hetbench.measure.plan import DEFAULT_TIMEOUT_SECONDS, Request, unique_names
from hetbench.measure.process import Report
from hetbench.measure.resume import ResumedRun, describe_request
from hetbench.measure.revision import open_revision
from hetbench.measure.sanitizers import why_missing
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import load_plugin
from hetbench.results.diff import DEFAULT_THRESHOLD, Judge
from hetbench.results.row import Row, parse_metric
from hetbench.results.run import Run
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import HetbenchError, InputError, InputWarning
from hetbench.support.files import check_writable
from hetbench.worker.sampling import QUICK, THOROUGH


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a comparison. `run` holds the rows so far."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


@cache_session()
def compare(
    plugin: str | Path | Benchmark,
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
    metric: str | None = None,
    inputs: int = DEFAULT_INPUTS,
    sanitize: bool = False,
    against: str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    budget: float | None = None,
) -> Run:
    """Verify and time a plugin's variants. The arguments are those of `bench compare`.

    `params` holds the workload's parameters and the variants' options; a list as a value is a
    sweep. `progress` receives the rows done, the rows planned and the current activity. `on_row`
    receives each of a workload's rows when that workload ends. `cluster` may also be a Dask
    `Client`. The file `json`, or else `resume`, is rewritten whenever a row finishes. Bad usage or
    input raises `InputError`. A wrong or failed variant raises nothing: its row has that status.

    With `against`, a git revision, the run's `changes` say which times moved by more than the share
    `threshold`. `budget` limits the seconds that each row spends on reaching a verdict.
    """
    plan.check_numbers(seed, timeout, threads=threads, processes=processes, inputs=inputs)
    if sanitize and cluster is not None:
        raise InputError("--sanitize runs on one machine; leave out --cluster")
    pairing = None
    if against is not None:
        if cluster is not None or resume or isinstance(plugin, Benchmark):
            raise InputError(
                "--against takes a plugin's name or path, and no --cluster or --resume"
            )
        judge = Judge(threshold, None if metric is None else parse_metric(metric))
        pairing = Against(str(plugin), against, judge, budget, processes or (1 if quick else None))
    elif threshold != DEFAULT_THRESHOLD or budget is not None:
        raise InputError("--threshold and --budget need --against")
    output = Path(name) if (name := json or resume) else None
    if output:
        check_writable(output)
    loaded = load_plugin(as_plugin(plugin))
    description = loaded.description
    chosen = [loaded.variant(name) for name in unique_names(variants)] or description.variants
    if pairing and not variants:  # the reference is slow, and no one depends on its speed
        chosen = [variant for variant in chosen if variant.name != REFERENCE] or chosen
    for name in () if variants else loaded.broken:
        message = f"{name} is broken, so any variant that it adds is left out; see `bench list`"
        warnings.warn(message, InputWarning, stacklevel=2)
    params, options = plan.split_params(description, chosen, params or {})
    planned = plan.plan_workloads(description, unique_names(workloads), params, int(seed))
    policy = (QUICK if quick else THOROUGH).for_workloads(len(planned))
    if processes:
        policy = dataclasses.replace(policy, processes=processes, exact_processes=True)
    request = Request(
        plugin=loaded,
        workloads=planned,
        variants=chosen,
        named=bool(variants),
        options=options,
        devices=unique_names(devices),
        caches=unique_names(caches),
        threads=usable_threads(threads) if threads else None,
        timeout=timeout,
        policy=policy,
        metric=parse_metric(description.metric if metric is None else metric),
        inputs=int(inputs),
        sanitize=sanitize,
    )
    resumed = ResumedRun(resume) if resume else None
    show = progress or (lambda *_: None)
    report = functools.partial(show, 0, 1)
    with _open_executor(request, cluster, resumed, pairing, report) as executor:
        checkpoint = _start_checkpoint(executor, resumed, output, report)
        return _measure(executor, checkpoint, show, on_row or (lambda _: None))


@contextlib.contextmanager
def _open_executor(
    request: Request,
    cluster: "Cluster | None",
    resumed: ResumedRun | None,
    against: Against | None,
    report: Report,
) -> Iterator[Executor]:
    if against:
        with open_revision(against.revision, against.plugin, request, report) as revision:
            yield PairedExecutor(request, against, revision)
        return
    if cluster is None:
        yield LocalExecutor(request)
        return
    sources = request.plugin.sources(request.variants)
    with open_pool(cluster, sources, request.backends, request.threads, report) as pool:
        from hetbench.cluster.executor import DaskExecutor  # imports Dask, which is optional

        yield DaskExecutor(request, pool, resumed.environment.get("hosts", ()) if resumed else ())


def _start_checkpoint(
    executor: Executor, resumed: ResumedRun | None, output: Path | None, report: Report
) -> Checkpoint:
    """Plan the cases, and start the checkpoint with any rows of the resumed run."""
    request = executor.request
    cases = plan.with_caches(executor.plan_cases(), request.caches)
    cases = plan.with_options(cases, request.options)
    for case in cases if request.sanitize else ():
        if case.device and (reason := why_missing(case.device.backend)):
            raise InputError(f"--sanitize cannot check {case.variant.name}: {reason}")
    environment = describe_environment(request.plugin.requested.file) | dict(executor.describe())
    environment["request"] = describe_request(request, cases, environment)
    rows: list[Row] = []
    if resumed:
        resumed.check_request(environment["request"])
        with executor.pause_measuring():
            rows = resumed.reusable_rows(request, report)
        environment |= resumed.timestamps()
    return Checkpoint(request.workloads, cases, environment, rows, output)


def _measure(
    executor: Executor,
    checkpoint: Checkpoint,
    progress: Callable[[float, float, str], None],
    on_row: Callable[[Row], None],
) -> Run:
    """Measure the pending cases. Whatever stops that, the finished rows are saved."""

    def on_activity(rows_in_progress: float, activity: str) -> None:
        done, planned = checkpoint.progress()
        progress(done + rows_in_progress, planned, activity)

    def on_workload_done(workload: Workload) -> None:
        for row in checkpoint.rows_of(workload):
            on_row(row)

    is_complete = False
    try:
        executor.measure(checkpoint, Listener(on_activity, on_workload_done))
        is_complete = True
    except KeyboardInterrupt:
        raise Interrupted(checkpoint.to_run(interrupted=True)) from None
    except HetbenchError as error:
        error.run = checkpoint.to_run(interrupted=True)
        raise
    finally:
        run = checkpoint.close(interrupted=not is_complete)
    return run
