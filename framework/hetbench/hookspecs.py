# mypy: disable-error-code="empty-body"
"""The whole plugin contract. An implementation takes only the arguments that it needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import pluggy

from hetbench.devices.base import Device
from hetbench.plugin.declarations import Extension, Plugin, Variant, Work, Workload
from hetbench.plugin.problem import Problem
from hetbench.verification.comparisons import Answer

hookspec = pluggy.HookspecMarker("hetbench")
hookimpl = pluggy.HookimplMarker("hetbench")

ENTRY_POINT_GROUP = "hetbench"
REQUIRED = ("describe", "prepare", "run_kernel", "verify")
# An `Extension` has none of these hooks.
OWNERS_ONLY = ("prepare", "verify", "second_opinion", "summarize", "work")
HOOKS = ("describe", "setup", "run_kernel", *OWNERS_ONLY)


@hookspec(firstresult=True)
def describe() -> Plugin | Extension:
    """Name the variants, workloads, parameters and commands. Import nothing slow for this."""


@hookspec(firstresult=True)
def prepare(workload: Workload) -> Problem:
    """Turn a workload into read-only arrays: NumPy's, unless the `Plugin` has `arrays`.

    Raise `InputError` for bad input.
    """


@hookspec(firstresult=True)
def setup(variant: Variant, problem: Problem, device: Device, options: Mapping[str, Any]) -> Any:
    """Optional. Build the variant's state for one workload; timed as `init` and `compile`.

    State holds what a user would reuse for the next input, such as compiled kernels or a genome's
    index. It never holds the input itself, or anything computed from it. `options` has a value
    for each of the variant's options.
    """


@hookspec(firstresult=True)
def run_kernel(
    variant: Variant, problem: Problem, device: Device, state: Any, options: Mapping[str, Any]
) -> Answer:
    """Compute the answer, from the problem's arrays to named arrays. This is what is timed."""


@hookspec(firstresult=True)
def verify(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    """Describe the first difference from the reference's answer, or return None if right."""


@hookspec(firstresult=True)
def second_opinion(problem: Problem, expected: Answer, actual: Answer) -> str | None:
    """Optional. Another judge's verdict on a variant's first answer. The row only records it."""


@hookspec(firstresult=True)
def summarize(problem: Problem, answer: Answer) -> str | None:
    """Optional. Describe the reference's answer in one line, which is shown above the table."""


@hookspec(firstresult=True)
def work(problem: Problem, answer: Answer) -> Work | Sequence[Work] | None:
    """Optional. Declare the problem's work, such as its operations and bytes, for a roofline."""
