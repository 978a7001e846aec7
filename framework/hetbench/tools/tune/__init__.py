"""`tune`, the function behind `bench tune`.

Each variant, device and workload is a `Study`. Its `Chooser` picks points of the `Space`, with a
`Model` of the times so far, and a `Place` runs them.
"""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from hetbench.cluster.connection import Cluster, open_hosts
from hetbench.devices.cpu.cores import usable_threads
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import Variant, Workload
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.registry import LoadedPlugin, load_plugin
from hetbench.plugin.sources import KERNEL_SUFFIXES, code_below, versions_of
from hetbench.report import units
from hetbench.report.tuning import Tuning
from hetbench.results.environment import describe_environment
from hetbench.results.row import Row, parse_metric, stored_params
from hetbench.results.tuning import Search, searches_in
from hetbench.session import plan
from hetbench.session.checkpoint import workload_key
from hetbench.session.plan import Case, Request, unique_names
from hetbench.session.session import Session
from hetbench.session.trial import UntilSampled
from hetbench.support.cache_entries import cache_session
from hetbench.support.errors import HetbenchError, InputError, InputWarning
from hetbench.support.files import is_stream
from hetbench.tools import outputs
from hetbench.tools.compare import Interrupted
from hetbench.tools.resume import ResumedRun, describe_request
from hetbench.tools.tune.places import Here, OnCluster, Place
from hetbench.tools.tune.space import Space, space_of
from hetbench.tools.tune.study import Limits, Study
from hetbench.tools.winners import Winners
from hetbench.worker.sampling import THOROUGH

DEFAULT_TRIALS = 200
SAVE_EVERY_SECONDS = 1.0
HINTS = 3  # the winners of this many earlier workloads are among a search's first trials

Progress = Callable[[float, float, str], None]


@cache_session()
def tune(
    plugin: str | Path | Benchmark,
    *,
    variants: Sequence[str] = (),
    workloads: Sequence[str] = (),
    params: Mapping[str, object] | None = None,
    devices: Sequence[str] = (),
    trials: int | None = None,
    budget: float | None = None,
    output: str | Path | None = None,
    metric: str | None = None,
    cache: str = "warm",
    threads: int | None = None,
    seed: int = 0,
    inputs: int = plan.DEFAULT_INPUTS,
    timeout: float | None = None,
    cluster: "Cluster | None" = None,
    json: str | Path | None = None,
    resume: str | Path | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """Search for the fastest verified options. The arguments are those of `bench tune`.

    `trials` and `budget`, in seconds, limit each search; with neither, it gets 200 trials. In
    `params`, a list or a `range` gives an option's values. The winners are added to the file
    `output`. `progress` receives the searches done, those planned, and the best so far. A wrong or
    failed configuration raises nothing: it is among its search's `trials`.
    """
    timeout_or_default = plan.DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout
    plan.check_numbers(seed, timeout_or_default, threads=threads, inputs=inputs, trials=trials)
    if budget is not None and not 0 < budget < math.inf:
        raise InputError(f"budget must be more than 0 seconds, not {budget:g}")
    loaded, named = load_plugin(as_plugin(plugin)), unique_names(variants)
    description = loaded.description
    chosen = plan.choose_variants(loaded, named, (), description.variants)
    params, options = plan.split_params(description, chosen, params or {})
    spaces = _spaces(loaded, chosen, options, are_named=bool(named))
    request = Request(
        plugin=loaded,
        workloads=plan.plan_workloads(description, unique_names(workloads), params, int(seed)),
        variants=list(spaces),
        named=named,
        required=(),
        options=options,
        devices=unique_names(devices),
        caches=[cache],
        threads=usable_threads(threads) if threads else None,
        timeout=timeout_or_default,
        rule=UntilSampled(THOROUGH),
        metric=parse_metric(description.metric if metric is None else metric),
        inputs=int(inputs),
    )
    limits = Limits(DEFAULT_TRIALS if trials is None and not budget else trials, budget, timeout)
    files = [Path(file) if file else None for file in (output, json or resume, resume)]
    with _Tuner(request, spaces, limits, progress) as tuner:
        return tuner.run(cluster, *files)


def _spaces(
    plugin: LoadedPlugin,
    variants: Sequence[Variant],
    options: Mapping[str, object],
    *,
    are_named: bool,
) -> dict[Variant, Space]:
    """Of the variants that have something to search. A named one must."""
    spaces = {variant: space_of(variant, options) for variant in variants}
    fixed = [v for v, own in spaces.items() if not (own.searched or options.keys() & own.axes)]
    if fixed and (are_named or len(fixed) == len(spaces)):
        who = f"variant {fixed[0].name}" if are_named else plugin.description.name
        names = [name for variant in fixed for name in variant.defaults]
        raise InputError(
            f"{who} has nothing to tune; declare an option's choices, as in `block: "
            "Literal[64, 128] = 64`"
            + (f", or give values, as in -p {names[0]}=1..8" if names else "")
        )
    return {variant: space for variant, space in spaces.items() if variant not in fixed}


class _Tuner(contextlib.ExitStack):
    """One call of `tune`: it plans the studies, runs them, and saves what they find."""

    def __init__(
        self,
        request: Request,
        spaces: Mapping[Variant, Space],
        limits: Limits,
        progress: Progress | None,
    ) -> None:
        super().__init__()
        self._request, self._spaces, self._limits = request, spaces, limits
        self._progress = progress
        self._studies: list[Study] = []
        self._current: Study | None = None
        self._status = ""
        self._environment: dict[str, Any] = {}
        self._draft: Path | None = None  # where an unfinished run is kept
        self._next_save = 0.0
        self._session = self.enter_context(
            Session(
                devices=request.devices,
                threads=request.threads,
                timeout=request.timeout,
                on_activity=self._report,
            )
        )

    def run(
        self, cluster: "Cluster | None", output: Path | None, json: Path | None, resume: Path | None
    ) -> Tuning:
        if output and json and output.resolve() == json.resolve():
            raise InputError(f"{output}: cannot hold both the winners and the run; name another")
        for path in filter(None, (output, json)):
            self.enter_context(outputs.reserving(path))
        name = self._request.plugin.description.name
        winners = Winners(output, name, may_be_new=True) if output else None
        resumed = ResumedRun(outputs.latest_rows_for(resume), self._request) if resume else None
        place = self._plan(cluster, resumed)
        self._draft = resumed.path if resumed and json == resume else None
        if json and not self._draft:
            self._draft = self.enter_context(outputs.place_for_unfinished(json))
        is_complete = False
        try:
            for workload in self._request.workloads:
                for study in (study for study in self._studies if study.workload is workload):
                    self._run_study(study, winners)
                place.release(workload)
            is_complete = True
        except KeyboardInterrupt:
            raise Interrupted(self._to_run(interrupted=True)) from None
        except HetbenchError as error:
            error.run = self._to_run(interrupted=True)
            raise
        finally:
            run = self._to_run(interrupted=not is_complete)
            if json and self._draft and run.searches:
                outputs.save_run(run, json, self._draft)
        return run

    def _plan(self, cluster: "Cluster | None", resumed: ResumedRun | None) -> Place:
        request, session, environment = self._request, self._session, self._environment
        place: Place
        if cluster is None:
            has_libraries = any(variant.arrays for variant in request.variants)
            found = session.find_devices(request.backends, for_libraries=has_libraries)
            cases = plan.plan_cases(request.variants, found, request.devices, named=request.named)
            environment["devices"] = list(map(dataclasses.asdict, found.devices))
            place = Here(session, request, environment)
        else:
            sources = request.plugin.sources(request.variants)
            hosts = self.enter_context(
                open_hosts(cluster, sources, request.backends, request.threads, self._report)
            )
            cases = hosts.plan_cases(request)
            environment |= hosts.describe()
            place = OnCluster(session, request, environment, hosts)
        cases = _one_per_model(plan.with_caches(cases, request.caches))
        file = request.plugin.requested.file
        environment |= describe_environment(file) | {"plugin_folder": str(file.parent)}
        environment["files"] = versions_of(code_below(file, KERNEL_SUFFIXES))
        axes = [f"tuning {k} in {v}" for own in self._spaces.values() for k, v in own.axes.items()]
        described = describe_request(request, cases, environment)
        environment["request"] = described | {"the options": axes, "--metric": request.metric}
        rows = resumed.reusable_rows(environment["request"], session) if resumed else []
        earlier = searches_in(resumed.environment) if resumed else []
        environment |= resumed.continued(environment) if resumed else {}
        counts = {variant: space.count() for variant, space in self._spaces.items()}
        for workload in request.workloads:
            for case in (case for case in cases if workload.is_for(case.variant.name)):
                new = self._new_search(case, workload, counts[case.variant])
                search = next((old for old in earlier if _key(old) == _key(new)), new)
                space, limits = self._spaces[case.variant], self._limits
                study = Study(search, case, workload, space, place, limits, self._on_change)
                study.rows = [row for row in rows if _row_key(row) == _key(search)]
                self._studies.append(study)
        if not self._studies:
            raise InputError("none of these workloads is for a variant that has options to tune")
        return place

    def _new_search(self, case: Case, workload: Workload, combinations: int | None) -> Search:
        assert case.device
        return Search(
            plugin=self._request.plugin.description.name,
            variant=case.variant.name,
            device=case.device.model,
            workload=workload.name,
            params=stored_params(workload.params),
            input_digest="",
            metric=self._request.metric,
            defaults=case.variant.defaults,
            searched=self._spaces[case.variant].searched,
            combinations=combinations,
        )

    def _run_study(self, study: Study, winners: Winners | None) -> None:
        self._current = study
        self._on_change()
        like = (other.search for other in self._studies if other.case == study.case)
        hints = [search.winner.options for search in like if search.winner][-HINTS:]
        stored = winners.nearest(study.case, study.workload) if winners else None
        with cache_session():
            study.run([stored, *hints] if stored else hints)
        if winners and study.search.winner:
            winners.save(study.search)

    def _on_change(self) -> None:
        assert self._current
        search = self._current.search
        self._status = f"{search.workload}, {search.variant}: {len(search.trials):,} trials"
        verified = (trial for trial in search.trials if trial.time)
        if best := min(verified, key=lambda trial: trial.time or 0, default=None):
            self._status += f", best {units.duration(best.time)} with {search.label(best)}"
        if self._current.is_in_final:
            self._status += "; measuring the finalists"
        self._report("")
        if self._draft and not is_stream(self._draft) and search.trials:
            self._save_if_due(self._draft)

    def _save_if_due(self, draft: Path) -> None:
        if (start := time.monotonic()) >= self._next_save:
            try:
                self._to_run(interrupted=True).save_json(draft)
            except (OSError, InputError) as error:  # the disk may have room again by the end
                message = f"the trials so far could not be saved: {error}"
                warnings.warn(message, InputWarning, stacklevel=1)
            # Saving a long run takes no more than a twentieth of the time.
            self._next_save = start + max(SAVE_EVERY_SECONDS, 20 * (time.monotonic() - start))

    def _report(self, activity: str) -> None:
        study = self._current
        if self._progress:
            done = self._studies.index(study) + study.share_done if study else 0
            self._progress(done, len(self._studies) or 1, self._status or activity)

    def _to_run(self, *, interrupted: bool) -> Tuning:
        searches = [study.search for study in self._studies if study.search.trials]
        environment = self._environment | {"tuning": msgspec.to_builtins(searches)}
        return Tuning([row for s in self._studies for row in s.rows], environment, interrupted)


def _one_per_model(cases: Sequence[Case]) -> list[Case]:
    """Winners are kept by a device's model, so only the first of several like devices is used."""
    firsts: dict[tuple[str, str], Case] = {}
    for case in cases:
        if case.device:
            firsts.setdefault((case.variant.name, case.device.model), case)
    skipped = [
        f"{case.variant.name} has no device: {case.skip_reason}"
        for case in cases
        if not case.device
    ]
    if not firsts:
        raise InputError("; ".join(skipped) or "--device names none for a variant that has options")
    for message in skipped:
        warnings.warn(message, InputWarning, stacklevel=1)
    return list(firsts.values())


def _key(search: Search) -> tuple[str, str | None, str]:
    return search.variant, search.device, workload_key(search.workload, search.params)


def _row_key(row: Row) -> tuple[str, str | None, str]:
    return row.variant, row.device_name, workload_key(row.workload, row.params)
