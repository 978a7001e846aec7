"""A workload whose problem has been prepared and saved for the worker processes."""

import contextlib
import math
import os
import shutil
import threading
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from hetbench.devices.info import cpu_info
from hetbench.measure import reference_cache
from hetbench.measure.plan import Case
from hetbench.plugin.declarations import REFERENCE, Ceiling, Work, Workload
from hetbench.plugin.problem import Problem, load_answer
from hetbench.plugin.registry import LoadedPlugin
from hetbench.support.errors import InputError, InputWarning, PluginError, unknown
from hetbench.support.files import is_stream
from hetbench.worker.job import ANSWER, Job, input_folder
from hetbench.worker.sampling import Policy

MAX_WORK = 1e27  # decades of the fastest machine's operations


def prepare_problem(plugin: LoadedPlugin, workload: Workload) -> Problem:
    problem = plugin.owner.call("prepare", workload=workload)
    if not isinstance(problem, Problem):
        raise PluginError(f"prepare returned {type(problem).__name__}, not Problem")
    if not 0 <= problem.items < 2**63:
        raise PluginError(f"prepare returned a Problem of {problem.items:,} items")
    if names := [name for name in problem.arrays if not isinstance(name, str)]:
        raise PluginError(f"prepare returned the array {names[0]!r}; an array's name is text")
    return problem


def _is_pipe(file: Path | str) -> bool:
    if not os.path.exists(file):  # noqa: PTH110
        return str(file) == "-"
    return is_stream(Path(file)) and not Path(file).is_dir()


def _is_amount(amount: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return bool(0 <= amount <= MAX_WORK) and math.isfinite(amount)
    return False


def _amounts_of_work(declared: object) -> dict[str, float]:
    """What the `work` hook returned, by ceiling. Work of an unknown kind gets a warning."""
    amounts: dict[str, float] = defaultdict(float)
    declared = [] if declared is None else declared
    for work in declared if isinstance(declared, list | tuple) else [declared]:
        if not isinstance(work, Work):
            raise PluginError(f"work returned {type(work).__name__}, not Work")
        if not _is_amount(work.amount):
            raise PluginError(f"work gives {work.amount!r:.60} as an amount; give a finite number")
        if not isinstance(work.ceiling, str):
            raise PluginError(f"work gives {work.ceiling!r:.60} as a ceiling; give its name first")
        if work.ceiling not in get_args(Ceiling):
            fault = unknown("ceiling", work.ceiling, get_args(Ceiling))
            warnings.warn(
                f"work that has no ceiling is not shown: {fault}", InputWarning, stacklevel=1
            )
        amounts["copy" if work.ceiling == "memory" else work.ceiling] += float(work.amount)
    return dict(amounts)


class PreparedWorkload:
    """Calls the plugin's `prepare`, and saves the problem in `folder`, where workers load it."""

    def __init__(
        self, plugin: LoadedPlugin, workload: Workload, folder: Path, *, is_cached: bool = True
    ) -> None:
        self.is_cached = is_cached  # if not, the reference's answer goes in `folder`
        self.plugin = plugin
        self.workload = workload
        self.folder = folder
        start = time.perf_counter()
        self._problem: Problem | None = prepare_problem(plugin, workload)
        self.prepare_seconds = time.perf_counter() - start
        try:
            self.problem.save(folder)
            self.digest = self.problem.digest()
        except OSError as error:
            raise InputError(
                f"{folder.parent}: cannot hold the prepared input ({error.strerror or error}); set "
                "TMPDIR to a folder that has room"
            ) from None
        except (TypeError, ValueError) as error:
            raise PluginError(
                f"prepare returned a Problem that cannot be saved ({error}); give it arrays of "
                "numbers, and JSON values in params and info"
            ) from None
        self.items = self.problem.items
        self.answer_file = self._answer_path(self.digest)
        self.has_answer = False  # whether `answer_file` is known to hold the reference's answer
        self.is_summarized = False  # whether `summarize_answer` has filled in the next two
        self.summary: str | None = None
        self.work: dict[str, float] = {}  # amounts, by the name of their ceiling
        self.other_seeds: list[int] | None = None  # of the inputs in subfolders, once they are made
        self.writes_files = False  # `prepare` overwrites one file, so inputs cannot coexist
        self.lock = threading.Lock()
        self.inputs_note: str | None = None  # why there are fewer inputs than were asked for

    @property
    def problem(self) -> Problem:
        return self._problem or Problem.load(self.folder)

    def unload(self) -> None:
        """Free the problem's memory. From now on it is read from the folder when it is needed."""
        self._problem = None

    def with_seed(self, seed: int) -> "PreparedWorkload":
        """The workload on another seed, for `add_input`. Raises if that cannot be had."""
        files = [value for value in self.workload.params.values() if isinstance(value, Path | str)]
        if streams := [file for file in files if _is_pipe(file)]:
            raise InputError(f"{streams[0]} can be read only once")
        before = reference_cache.changed_sources(self.answer_file)
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # they were shown
            other = self._sibling(replace(self.workload, seed=seed))
            changed = reference_cache.changed_sources(self.answer_file) - before
            if written := [file for file in changed if file.is_file()]:
                prepare_problem(self.plugin, self.workload)  # restores the first input's file
                self.writes_files = True
                raise InputError(f"prepare writes each input to the same file, {written[0]}")
        other.unload()
        if other.digest == self.digest:
            shutil.rmtree(other.folder)
            raise InputError(f"seed {seed} gives the same problem, as a file does")
        # The first answer is part of this one's key. If an untracked dependency, such as the date,
        # has changed that answer, this one is then computed again too.
        other.answer_file = other._answer_path(
            other.digest + reference_cache.checksums(self.answer_file)
        )
        return other

    def add_input(self, other: "PreparedWorkload") -> None:
        """Have audited jobs also verify this input, whose answer is known."""
        folder = input_folder(self.folder, other.workload.seed)
        if other.folder != folder:
            shutil.copytree(other.folder, folder, dirs_exist_ok=True)
        shutil.copyfile(other.answer_file, folder / ANSWER)

    def _sibling(self, workload: Workload) -> "PreparedWorkload":
        (folder := input_folder(self.folder, workload.seed)).mkdir(exist_ok=True)
        return PreparedWorkload(self.plugin, workload, folder, is_cached=self.is_cached)

    def _answer_path(self, key: str) -> Path:
        if not self.is_cached:
            return self.folder / "reference.npz"
        return reference_cache.entry_path(self.plugin.owner.file, key)

    def summarize_answer(self) -> None:
        """Call the plugin's `summarize` and `work` hooks on the reference's answer."""
        arguments = {"problem": self.problem, "answer": load_answer(self.answer_file)}
        summary = self.plugin.owner.call("summarize", **arguments)
        if not isinstance(summary, str | None):
            raise PluginError(f"summarize returned {type(summary).__name__}, not str")
        self.summary = summary
        self.work = _amounts_of_work(self.plugin.owner.call("work", **arguments))
        self.is_summarized = True

    def job(self, case: Case, threads: int, timeout: float, policy: Policy | None = None) -> Job:
        """The job of one worker process for a case. With no `policy`, it is not timed."""
        assert case.device
        return Job(
            **self.plugin.job_fields(case.variant),
            options=case.options,
            device=case.device,
            threads=threads,
            cold_cache=case.cache == "cold",
            problem_folder=self.folder,
            answer_file=self.answer_file,
            writes_answer=case.is_reference and not self.has_answer,
            is_cached=self.is_cached,
            timeout=timeout,
            policy=policy,
        )

    def answer_job(self, threads: int, timeout: float) -> Job:
        """The job that only computes the answer. Untimed, the reference may use every thread."""
        reference = self.plugin.description.variant(REFERENCE)
        return self.job(Case(reference, cpu_info()), threads, timeout)
