"""The hooks for one `Suite`: each of its entries is a workload, and each candidate a variant."""

import functools
from collections.abc import Callable, Mapping

import msgspec

from hetbench import (
    Answer,
    HetbenchError,
    InputError,
    Parameter,
    Plugin,
    Problem,
    Variant,
    Workload,
    hookimpl,
    verify_rounding,
)
from kernel_suites import formats
from kernel_suites.execbench import ExecBench
from kernel_suites.kernelbench import KernelBench
from kernel_suites.suite import REFERENCE, Suite

NAME, ALL = "kernel_suites", "all problems"


class Judge:
    """Its methods are the hooks. A plugin's module takes them with `globals().update`."""

    def __init__(self, suite: Suite, commands: Mapping[str, Callable[..., None]] | None = None):
        self._suite, self._commands = suite, commands or {}
        self._format = functools.cache(self._open)
        self._prepared: set[str] = set()
        self._has_begun = False

    @classmethod
    def from_json(cls, text: bytes) -> "Judge":
        return cls(msgspec.json.decode(text, type=Suite))

    @property
    def hooks(self) -> dict[str, object]:
        return {name: getattr(self, name) for name, own in vars(Judge).items() if _is_hook(own)}

    @hookimpl
    def describe(self) -> Plugin:
        suite = self._suite
        candidates = max((list(entry.candidates) for entry in suite.entries.values()), key=len)
        variants = [
            Variant(
                name, "auto", arrays="torch", precision="tf32" if self._uses_tf32(name) else None
            )
            for name in (REFERENCE, *suite.baselines, *candidates)
        ]
        workloads = [
            Workload(
                name,
                {variant: source.label for variant, source in entry.candidates.items()},
                variants=[*suite.baselines, *entry.candidates],
            )
            for name, entry in suite.entries.items()
        ]
        return Plugin(
            NAME,
            variants,
            workloads,
            summary="Problems in the formats of KernelBench and SOL-ExecBench",
            unit="elements",
            parameters=[Parameter(name, str, "its file") for name in candidates],
            groups={ALL: list(suite.entries)},
            commands=self._commands,
            domains=formats.DOMAINS,
            arrays="torch",
            baseline=REFERENCE,
            other_values=True,
        )

    @hookimpl
    def prepare(self, workload: Workload) -> Problem:
        """If a problem's inputs cannot be made, its reference fails, and the run goes on."""
        name = workload.name
        try:
            problem = self._format(name).prepare()
        except Exception as error:
            if name in self._prepared:  # so the problem itself is sound
                raise
            fault = f"{self._suite.entries[name].source.path}: {type(error).__name__}: {error}"
            fault = str(error) if isinstance(error, HetbenchError) else fault
            return Problem({}, 0, info={"name": name, "fault": fault})
        self._prepared.add(name)
        return Problem(
            problem.arrays, problem.items, problem.params, {**problem.info, "name": name}
        )

    @hookimpl
    def setup(self, variant: Variant, problem: Problem) -> formats.Call:
        import torch

        if fault := problem.info.get("fault"):
            raise InputError(fault)
        name = problem.info["name"]
        if variant.name == REFERENCE:  # which hetbench keeps from TF32
            return self._format(name).reference(problem, compiles=False)
        # Once only, so that a candidate that switches TF32 on when it is imported keeps it on.
        if not self._has_begun:
            torch.backends.cudnn.allow_tf32 = self._uses_tf32(variant.name)
            torch.backends.cuda.matmul.allow_tf32 = self._uses_tf32(variant.name)
            self._has_begun = True
        if source := self._suite.entries[name].candidates.get(variant.name):
            return self._format(name).candidate(problem, source)
        return self._format(name).reference(problem, compiles=variant.name == "compile")

    @hookimpl
    def run_kernel(self, problem: Problem, state: formats.Call) -> Answer:
        return state(problem)

    @hookimpl
    def verify(self, problem: Problem, expected: Answer, actual: Answer) -> str | None:
        return verify_rounding(expected, actual, problem.arrays, equal_nan=True)

    @hookimpl
    def second_opinion(self, problem: Problem, expected: Answer, actual: Answer) -> str:
        accepts = self._format(problem.info["name"]).accepts
        is_right = formats.have_same_shapes(expected, actual) and accepts(expected, actual)
        return formats.PASSES if is_right else formats.FAILS

    @hookimpl
    def summarize(self, problem: Problem) -> str | None:
        if "fault" in problem.info:
            return None
        return self._format(problem.info["name"]).summarize(problem)

    def _open(self, name: str) -> KernelBench | ExecBench:
        entry = self._suite.entries[name]
        return ExecBench(entry) if entry.line else KernelBench(entry, self._suite.dtype)

    def _uses_tf32(self, variant: str) -> bool:
        return variant == "tf32" or (self._suite.allows_tf32 and variant != REFERENCE)


def _is_hook(member: object) -> bool:
    return hasattr(member, "hetbench_impl")
