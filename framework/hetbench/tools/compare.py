"""`compare`, the function behind `bench compare`."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hetbench.cluster.connection import Cluster
from hetbench.devices.cpu.cores import usable_threads
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import load_plugin
from hetbench.report.run import Run
from hetbench.results.diff import DEFAULT_THRESHOLD, Judge
from hetbench.results.row import Row, parse_metric
from hetbench.session import plan
from hetbench.session.candidate import Candidate
from hetbench.session.checkpoint import Checkpoint
from hetbench.session.checks.sanitizers import why_missing
from hetbench.session.plan import DEFAULT_INPUTS, DEFAULT_TIMEOUT_SECONDS, Request, unique_names
from hetbench.session.session import Session
from hetbench.session.swept_values import check_size
from hetbench.session.trial import UntilSampled, UntilVerified
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import InputError, InputWarning
from hetbench.tools.against import Against, Limits
from hetbench.tools.resume import describe_request
from hetbench.tools.revision import open_revision
from hetbench.tools.running import Progress, ResultFile, open_machines, run_to_end
from hetbench.tools.winners import Winners
from hetbench.worker.sampling import BRISK, QUICK, THOROUGH

if TYPE_CHECKING:
    from hetbench.cluster.hosts import Hosts


@cache_session()
def compare(
    plugin: str | Path | Benchmark,
    *,
    workloads: Sequence[str] = (),
    params: Mapping[str, object] | None = None,
    variants: Sequence[str] = (),
    require: Sequence[str] = (),
    devices: Sequence[str] = (),
    threads: int | None = None,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    quick: bool = False,
    brisk: bool = False,
    verify_only: bool = False,
    processes: int | None = None,
    caches: Sequence[str] = (),
    progress: Progress | None = None,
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
    tuned: str | Path | None = None,
    baseline: str | None = None,
) -> Run:
    """Verify and time a plugin's variants. The arguments are those of `bench compare`.

    `params` holds the workload's parameters and the variants' options; a list as a value is a
    sweep. `progress` receives the rows done, the rows planned and the current activity. `on_row`
    receives each of a workload's rows when that workload ends. `cluster` may also be a Dask
    `Client`. The file `json`, or else `resume`, is saved after each process. Bad usage or input
    raises `InputError`. A wrong or failed variant raises nothing: its row has that status.

    With `against`, a git revision, the run's `changes` say which times moved by more than the share
    `threshold`. `budget` limits the seconds that each row spends on reaching a verdict.

    `brisk` gives each row two short processes, so that a speed-up still has an interval.

    `tuned` is a file of `bench tune`'s winners, whose options take the place of the defaults.
    """
    plan.check_numbers(seed, timeout, threads=threads, processes=processes, inputs=inputs)
    if sanitize and cluster is not None:
        raise InputError("--sanitize runs on one machine; leave out --cluster")
    if verify_only and (processes or against is not None):
        raise InputError("--verify-only times nothing; leave out --processes and --against")
    if against is None and (threshold != DEFAULT_THRESHOLD or budget is not None):
        raise InputError("--threshold and --budget need --against")
    if against is not None and (cluster is not None or resume or isinstance(plugin, Benchmark)):
        raise InputError("--against takes a plugin's name or path, and no --cluster or --resume")
    with contextlib.ExitStack() as stack:
        comparison = stack.enter_context(_Comparison(devices, threads, timeout, progress, on_row))
        comparison.session.anticipate(plugin)
        loaded = load_plugin(as_plugin(plugin))
        description = loaded.description
        named, required = unique_names(variants), unique_names(require)
        chosen = plan.choose_variants(loaded, named, required, description.variants)
        # The reference is slow, and no one depends on its speed.
        if against is not None and not named:
            chosen = [variant for variant in chosen if variant.name != REFERENCE] or chosen
        if baseline and loaded.variant(baseline) not in chosen:
            chosen.append(loaded.variant(baseline))
        for name in () if named else loaded.broken:
            message = f"{name} is broken, so any variant that it adds is left out; see `bench list`"
            warnings.warn(message, InputWarning, stacklevel=2)
        params, options = plan.split_params(description, chosen, params or {})
        policy = QUICK if quick else BRISK if brisk else THOROUGH
        request = Request(
            plugin=loaded,
            workloads=plan.plan_workloads(description, unique_names(workloads), params, int(seed)),
            variants=chosen,
            named=named,
            required=required,
            options=options,
            devices=unique_names(devices),
            caches=unique_names(caches),
            threads=usable_threads(threads) if threads else None,
            timeout=timeout,
            rule=UntilVerified() if verify_only else UntilSampled(policy, processes),
            metric=parse_metric(description.metric if metric is None else metric),
            inputs=int(inputs),
            sanitize=sanitize,
            baseline=baseline or description.baseline,
        )
        file = ResultFile(stack, request, json, resume)
        comparison.winners = Winners(Path(tuned), description.name) if tuned else None
        if against is not None:
            judge = Judge(threshold, None if metric is None else parse_metric(metric))
            limits = Limits(budget, processes or (1 if quick else None))
            revision = open_revision(against, str(plugin), request, comparison.report)
            comparison.against = Against(request, stack.enter_context(revision), judge, limits)
        return comparison.run(request, cluster, file)


class _Comparison(contextlib.ExitStack):
    """One call of `compare`: it plans the cases, measures them, and saves the rows."""

    def __init__(
        self,
        devices: Sequence[str],
        threads: int | None,
        timeout: float,
        progress: Progress | None,
        on_row: Callable[[Row], None] | None,
    ) -> None:
        super().__init__()
        self.against: Against | None = None
        self.winners: Winners | None = None
        self._progress, self._on_row = progress, on_row
        self._checkpoint = Checkpoint([], [], {})
        self._activity_prefix = ""
        self.session = self.enter_context(
            Session(devices=devices, threads=threads, timeout=timeout, on_activity=self.report)
        )

    def report(self, activity: str) -> None:
        planned = len(self._checkpoint.workloads) * len(self._checkpoint.cases)
        if self._progress:
            activity = self._activity_prefix + activity
            self._progress(self._checkpoint.rows_done, planned or 1, activity)

    def run(self, request: Request, cluster: "Cluster | None", file: ResultFile) -> Run:
        self._request, self._file = request, file
        self._untold = list(request.workloads)  # whose rows `on_row` has not had
        cases, environment, hosts = open_machines(
            self, self.session, request, cluster, file.resumed
        )
        self._start(cases, environment)
        measure = partial(self._measure_on, hosts) if hosts else self._measure_here
        return run_to_end(measure, self._to_run, self._end)

    def _start(self, cases: Sequence[plan.Case], environment: dict[str, Any]) -> None:
        """Start the checkpoint, with any rows of the resumed run."""
        request, resumed = self._request, self._file.resumed
        if self.against:
            environment["against"] = self.against.revision.commit
            cases = self.against.cases_in_repository(cases)
        cases = plan.with_options(plan.with_caches(cases, request.caches), request.options)
        cases = plan.with_brief_reference(cases, request)
        check_size(len(request.workloads) * len(cases))
        for case in cases if request.sanitize else ():
            if case.device and (reason := why_missing(case.device.backend)):
                raise InputError(f"--sanitize cannot check {case.variant.name}: {reason}")
        environment |= {"named": request.named, "required": request.required}
        if request.baseline:
            environment["baseline"] = request.baseline
        environment["request"] = describe_request(request, cases, environment)
        if self.winners:
            environment["request"]["the options"] += [self.winners.label]
        rows: list[Row] = []
        if resumed:
            rows = resumed.reusable_rows(environment["request"], self.session)
            environment = resumed.continued(environment)
        adapt = self.winners.applied if self.winners else None
        self._checkpoint = Checkpoint(
            request.workloads, cases, environment, rows, self._file.checkpoint, adapt
        )

    def _measure_on(self, hosts: "Hosts") -> None:
        from hetbench.cluster.batches import ClusterRun  # imports Dask, which is optional

        def end_workload(workload: Workload) -> None:
            cluster.release(workload)
            self._tell_rows(workload)

        cluster = ClusterRun(self.session, hosts, self._request)
        cluster.run(self._checkpoint, self._request.rule, end_workload)

    def _measure_here(self) -> None:
        request, checkpoint, against = self._request, self._checkpoint, self.against
        rule = against.start(checkpoint.cases) if against else request.rule

        def record(candidate: Candidate, is_finished: bool) -> None:
            row = candidate.to_row(finished=is_finished, metric=request.metric)
            checkpoint.record(row, candidate.files)

        for workload in request.workloads:
            if pending := checkpoint.pending(workload):
                self._activity_prefix = f"{workload.name}: "
                self.report("preparing")
                with (
                    cache_session(),
                    self.session.prepare(request.plugin, workload, request.inputs) as task,
                ):
                    candidates = list(map(task.add_case, pending))
                    for candidate, row in zip(candidates, pending.values(), strict=True):
                        candidate.resume(row)
                    if against:
                        against.add_bases(task, candidates)
                    task.measure(candidates, rule, record, sanitize=request.sanitize)
            self._tell_rows(workload)
        if against:
            against.report_lost_variants()

    def _tell_rows(self, workload: Workload) -> None:
        self._untold.remove(workload)
        if self._on_row:
            for row in self._checkpoint.rows_of(workload):
                self._on_row(row)

    def _end(self, run: Run) -> None:
        if run.results:
            self._file.save(run)
        for workload in list(self._untold):
            self._tell_rows(workload)

    def _to_run(self, *, interrupted: bool) -> Run:
        run = self._checkpoint.to_run(interrupted=interrupted)
        return dataclasses.replace(run, changes=self.against.changes()) if self.against else run
