"""Prepares a workload with the plugin's hooks, and saves its problems for the workers."""

import contextlib
import math
import os
import shutil
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from hetbench.devices.info import cpu_info
from hetbench.plugin.declarations import REFERENCE, Ceiling, Work, Workload
from hetbench.plugin.preparing import prepare_on_host
from hetbench.plugin.problem import Problem, load_answer
from hetbench.plugin.registry import Code, LoadedPlugin
from hetbench.plugin.sources import code_below
from hetbench.session.answer_cache import AnswerCache
from hetbench.session.inputs import Inputs
from hetbench.support.errors import InputError, InputWarning, PluginError, unknown
from hetbench.support.files import is_stream
from hetbench.verification.values import variations
from hetbench.worker.commands import ANSWER, Open
from hetbench.worker.resident.recipe import Outline

MAX_WORK = 1e27  # decades of the fastest machine's operations


class PreparedWorkload:
    """Saves `count` problems below `folder`: the workload's own, and those of the next seeds."""

    def __init__(
        self,
        plugin: LoadedPlugin,
        workload: Workload,
        folder: Path,
        *,
        count: int,
        threads: int,
        uses_cache: bool,
    ) -> None:
        self.plugin, self.workload = plugin, workload
        self.summary: str | None = None  # this and `work` are known once the answer is
        self.work: dict[str, float] = {}  # amounts, by the name of their ceiling
        self.reference_code: set[Path] = set()  # the files that computed the answers
        self.inputs = self._new_inputs(folder, plugin.code(plugin.variant(REFERENCE)), threads)
        self._digests: dict[Path, str] = {}
        # The timed problem comes last, in case `prepare` overwrites one file for every seed.
        self._prepare_other_seeds(count - 1)
        self.outline = self._prepare(workload, folder)
        self.items, self.digest = self.outline.items, self.outline.digest
        self.prepare_seconds, self._digests[folder] = self.outline.seconds, self.digest
        arrays, with_nan = self.outline.stand_ins(), plugin.description.equal_nan
        domains = {name: plugin.description.domain_of(name) for name in arrays}
        self.inputs.variations = list(variations(arrays, domains, with_nan=with_nan))
        varied = (variation.name for variation in self.inputs.variations)
        self.inputs.domains = {name: plugin.description.domain_of(name) for name in varied}
        self.inputs.tries_all_values = plugin.description.other_values
        for seed, other in self.inputs.others.items():
            if self._digests[other] == self.digest:
                shutil.rmtree(other)
                cause = f"seed {seed} gives the same problem, as a file does"
                self.inputs.keep_seeds_below(seed, cause)
                break
        is_cached = uses_cache and plugin.description.cache_answers
        self._cache = AnswerCache(plugin) if is_cached else None
        for own in (folder, *self.inputs.others.values()):
            if self._cache and self._cache.fetch(self._digests[own], own):
                self.inputs.answered.add(own)
        if folder in self.inputs.answered:
            self._summarize()

    @cached_property
    def python_files(self) -> set[Path]:
        """Those in and below the plugin's folder."""
        return set(code_below(self.plugin.requested.file, [".py"]))

    def _prepare_other_seeds(self, count: int) -> None:
        inputs, workload = self.inputs, self.workload
        for seed in range(workload.seed + 1, workload.seed + 1 + count):
            try:
                if pipes := list(filter(_is_pipe, workload.params.values())):
                    raise InputError(f"{pipes[0]} can be read only once")
                with warnings.catch_warnings(action="ignore", category=InputWarning):
                    folder = inputs.folder / f"seed-{seed}"
                    self._digests[folder] = self._prepare(
                        replace(workload, seed=seed), folder
                    ).digest
            except (InputError, PluginError, OSError) as error:
                inputs.keep_seeds_below(seed, str(error))
                return
            inputs.others[seed] = folder

    def _new_inputs(self, folder: Path, reference: Code, threads: int) -> Inputs:
        return Inputs(folder, {}, Open(reference, cpu_info(), threads), self._on_answer)

    def _prepare(self, workload: Workload, folder: Path) -> Outline:
        start = time.perf_counter()
        problem = prepare_on_host(self.plugin.owner, workload)
        seconds = time.perf_counter() - start
        try:
            folder.mkdir(exist_ok=True)
            problem.save(folder)
            parts = problem.part_digests()
        except OSError as error:
            raise InputError(
                f"{self.inputs.folder.parent}: cannot hold the prepared input "
                f"({error.strerror or error}); set TMPDIR to a folder that has room"
            ) from None
        except (TypeError, ValueError) as error:
            raise PluginError(
                f"prepare returned a Problem that cannot be saved ({error}); give it arrays of "
                "numbers, and JSON values in params and info"
            ) from None
        return Outline.of(problem, parts, seconds)

    def _on_answer(self, folder: Path, files: set[Path]) -> None:
        self.reference_code |= files
        if self._cache:
            self._cache.store(self._digests[folder], folder, files)
        if folder == self.inputs.folder:
            self._summarize()

    def _summarize(self) -> None:
        owner, folder = self.plugin.owner, self.inputs.folder
        arguments = {"problem": Problem.load(folder), "answer": load_answer(folder / ANSWER)}
        self._describe(owner.call("summarize", **arguments), owner.call("work", **arguments))

    def _describe(self, summary: object, work: object) -> None:
        if not isinstance(summary, str | None):
            raise PluginError(f"summarize returned {type(summary).__name__}, not str")
        self.summary, self.work = summary, _amounts_of_work(work)


def _is_pipe(value: object) -> bool:
    if not (isinstance(value, Path | str) and os.path.exists(value)):  # noqa: PTH110
        return str(value) == "-"
    return is_stream(Path(value)) and not Path(value).is_dir()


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
            message = f"work that has no ceiling is not shown: {fault}"
            warnings.warn(message, InputWarning, stacklevel=1)
        amounts["copy" if work.ceiling == "memory" else work.ceiling] += float(work.amount)
    return dict(amounts)
