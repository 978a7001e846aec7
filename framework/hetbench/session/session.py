"""`Session` and `Task`: the engine under every command, for scripts too."""

import contextlib
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args

from hetbench.devices.cpu.cores import usable_threads
from hetbench.devices.discovery import DeviceFinder
from hetbench.devices.info import cpu_info
from hetbench.devices.libraries.arrays import LibraryName
from hetbench.plugin.benchmark import Arrays, Benchmark, Function, Implementation, placed
from hetbench.plugin.declarations import REFERENCE, Placement, Variant, Workload
from hetbench.plugin.imports import imported_at_top
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.preparing import prepare_on_host
from hetbench.plugin.registry import Code, LoadedPlugin, load_plugin
from hetbench.session import plan
from hetbench.session.candidate import Candidate
from hetbench.session.ceilings import cached_ceilings
from hetbench.session.prepared import PreparedWorkload
from hetbench.session.resident.workload import MadeWorkload
from hetbench.session.scheduler import Scheduler
from hetbench.session.screening import Screener, Screening
from hetbench.session.trial import Rule, Trial
from hetbench.session.workers.pool import Pool
from hetbench.support.errors import InputError
from hetbench.support.scratch import scratch_folder
from hetbench.verification.rounding import Precision
from hetbench.worker.usage import is_fork_safe


class Session(contextlib.AbstractContextManager["Session"]):
    """Owns the worker processes and the inputs' files until it is closed.

    `devices`, `threads` and `timeout` are those of `bench compare`. `on_activity` is told what is
    running, about once per second.
    """

    def __init__(
        self,
        *,
        devices: Sequence[str] = (),
        threads: int | None = None,
        timeout: float = plan.DEFAULT_TIMEOUT_SECONDS,
        on_activity: Callable[[str], None] = lambda _: None,
    ) -> None:
        plan.check_numbers(0, timeout, threads=threads)
        self.devices, self.threads = plan.unique_names(devices), usable_threads(threads)
        self.pool = Pool(timeout, on_activity)
        self._finder = DeviceFinder()
        self.find_devices = self._finder.find
        self._tasks = contextlib.ExitStack()

    def load(
        self,
        plugin: str | Path | Benchmark,
        *,
        workload: str | None = None,
        params: Mapping[str, object] | None = None,
        seed: int = 0,
        inputs: int = plan.DEFAULT_INPUTS,
    ) -> "Task":
        """Prepare one workload of a plugin. The reference answers when it is first needed."""
        plan.check_numbers(seed, inputs=inputs)
        self.anticipate(plugin)
        loaded, names = load_plugin(as_plugin(plugin)), [workload] if workload else []
        first, *more = plan.plan_workloads(loaded.description, names, params or {}, seed)
        if more:
            passes = ', such as params={"pass": "forward"}' if loaded.description.gradients else ""
            raise InputError(f"load takes one workload, and one value of each parameter{passes}")
        task = self.prepare(loaded, first, inputs)
        task.benchmark = plugin if isinstance(plugin, Benchmark) else None
        return task

    def anticipate(self, plugin: str | Path | Benchmark) -> None:
        """Start the workers' slow imports, so that they overlap those of the plugin here."""
        if isinstance(plugin, Benchmark) or not str(plugin).endswith(".py"):
            return
        modules = list(filter(is_fork_safe, imported_at_top(Path(plugin))))
        packages = {module.partition(".")[0] for module in modules}
        if library := next((name for name in get_args(LibraryName) if name in packages), None):
            self.pool.preload_modules(self.threads, library, modules)
            self._finder.start(["cuda"])

    def prepare(
        self, plugin: LoadedPlugin, workload: Workload, inputs: int, *, uses_cache: bool = True
    ) -> "Task":
        """`load`, for a workload that has been planned."""
        with contextlib.ExitStack() as files:
            folder = files.enter_context(scratch_folder())
            prepared: PreparedWorkload
            if plugin.description.arrays:
                backends = plan.backends_for(plugin.description, [], self.devices)
                found = self.find_devices(backends, for_libraries=True)
                home = plan.library_devices(found, self.devices)[0]
                prepared = MadeWorkload(
                    self.pool, home, plugin, workload, folder, count=inputs, threads=self.threads
                )
            else:
                prepared = PreparedWorkload(
                    plugin,
                    workload,
                    folder,
                    count=inputs,
                    threads=self.threads,
                    uses_cache=uses_cache,
                )
            return self._tasks.enter_context(Task(self, prepared, files.pop_all()))

    def input_digest(self, plugin: LoadedPlugin, workload: Workload) -> str:
        if not plugin.description.arrays:
            return prepare_on_host(plugin.owner, workload).digest()
        with self.prepare(plugin, workload, 1) as task:
            return task.prepared.digest

    def close(self) -> None:
        with self._tasks:
            self.pool.close()

    def __exit__(self, *_: object) -> None:
        self.close()


class Task(contextlib.AbstractContextManager["Task"]):
    """A prepared workload with the reference's answers, which all its candidates share."""

    def __init__(
        self, session: Session, prepared: PreparedWorkload, files: contextlib.ExitStack
    ) -> None:
        self.prepared = prepared
        self.benchmark: Benchmark | None = None  # which may gain variants after it is loaded
        self._session, self._files = session, files

    def add(
        self,
        variant: str | Function,
        backend: Placement | None = None,
        *,
        options: Mapping[str, object] | None = None,
        cache: str = "warm",
        name: str | None = None,
        arrays: Arrays = None,
        setup: bool = False,
        precision: Precision | None = None,
        writes: Sequence[str] = (),
    ) -> Candidate:
        """Add one of the plugin's variants, or a new function, on its back end's first device.

        A new function needs `backend`, unless the plugin has `arrays`. That and the last five
        arguments are as for a `Benchmark`.
        """
        session, plugin = self._session, self.prepared.plugin
        marked = self.benchmark.implementations if self.benchmark else {}
        new = next((own for key, own in marked.items() if variant in (key, own.function)), None)
        if callable(variant) and (backend or not new):
            backend, library = placed(backend, arrays, plugin.description.arrays)
        if backend and callable(variant):
            name = name or getattr(variant, "__name__", "").strip("<>") or "candidate"
            declared = Variant(name, backend, arrays=library, precision=precision, writes=writes)
            new = Implementation(declared, variant, setup)
        if new and new.variant.name != REFERENCE:
            found, code = plugin.with_function(new)
        elif isinstance(variant, str) and not backend:
            found, code = plugin.variant(variant), None
        else:
            raise InputError(
                'add takes a variant\'s name, or a function and a back end such as "cpu"'
            )
        backends = plan.backends_for(plugin.description, [found], session.devices)
        inventory = session.find_devices(backends, for_libraries=bool(found.arrays))
        cases = plan.plan_cases([found], inventory, session.devices, named=[found.name])[:1]
        for key in options or {}:
            found.option(key)
        case, *more = plan.with_options(plan.with_caches(cases, [cache]), options or {})
        if more:
            raise InputError("add takes one value of each option; add a candidate for each")
        return self.add_case(case, code=code)

    def add_case(
        self, case: plan.Case, slot: plan.DeviceSlot | None = None, code: Code | None = None
    ) -> Candidate:
        """`add`, for a case that has been planned. By default, its slot is on this machine."""
        if not slot:
            device, threads = case.device or cpu_info(), self._session.threads
            ceilings = cached_ceilings(device, case.timed_threads(threads))
            slot = plan.DeviceSlot(platform.node(), device, threads, ceilings)
        code = code or self.prepared.plugin.code(case.variant)
        return Candidate(self._session.pool, self.prepared, case, slot, code)

    def measure(
        self,
        candidates: Sequence[Candidate],
        rule: Rule,
        on_change: Callable[[Candidate, bool], None],
        *,
        sanitize: bool = False,
    ) -> None:
        """Run the candidates in shared rounds. `on_change` is as in `Scheduler`."""
        by_trial = {candidate.trial: candidate for candidate in candidates}

        def announce(trial: Trial, is_finished: bool) -> None:
            on_change(by_trial[trial], is_finished)

        pool, inputs = self._session.pool, self.prepared.inputs
        Scheduler(pool, inputs, rule, announce, sanitizes=sanitize).run(list(by_trial))

    def screen(
        self,
        candidates: Iterator[Candidate],
        rule: Screening,
        on_done: Callable[[Candidate], None],
        is_over: Callable[[], bool],
    ) -> None:
        """Verify and briefly time many options of one variant. `Screener` has the details."""
        by_trial: dict[Trial, Candidate] = {}

        def trials() -> Iterator[Trial]:
            for candidate in candidates:
                by_trial[candidate.trial] = candidate
                yield candidate.trial

        pool, inputs = self._session.pool, self.prepared.inputs
        Screener(pool, inputs, rule, lambda trial: on_done(by_trial[trial])).run(trials(), is_over)

    def close(self) -> None:
        """Delete the task's files now, and not only at the session's end."""
        self._files.close()

    def __exit__(self, *_: object) -> None:
        self.close()
