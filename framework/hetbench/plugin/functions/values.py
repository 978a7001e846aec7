"""Turns what plain functions return into a problem or an answer, and those into their arguments."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hetbench.plugin.declarations import Workload
from hetbench.plugin.functions import nesting
from hetbench.plugin.functions.arguments import UNNAMED
from hetbench.plugin.problem import NOTHING, Problem
from hetbench.support.dtypes import dtype_named
from hetbench.support.errors import PluginError
from hetbench.verification.arrays import size_of
from hetbench.verification.comparisons import Answer

SCALAR_TYPES = "scalar types"  # the key in `Problem.params` that keeps NumPy scalars' types
PLANS = "plans"  # the key in `Problem.info` that says how to build the nested values again
OUTPUT = "output"  # the name of a lone output. Those of a tuple have a number after it
_NUMBERS = (np.generic, int, float, complex)


def problem_of(made: object, workload: Workload) -> Problem:
    """`made` is what the inputs function returned."""
    if made is None:
        raise PluginError("the inputs function returned None; return an array, a tuple or a dict")
    defaults = workload.optional
    given = {k: v for k, v in workload.params.items() if k not in defaults or v != defaults[k]}
    params = {k: v.__fspath__() if hasattr(v, "__fspath__") else v for k, v in given.items()}
    # `info` is not in the input's digest, so an optional parameter at its default changes none.
    plans = {name: nesting.plan_of(given.get(name, value)) for name, value in defaults.items()}
    arrays, types = {}, {}
    for name, whole in named(made, UNNAMED).items():
        params.pop(name, None)
        plans.pop(name, None)
        members = dict(nesting.members(name, whole))
        if not any(hasattr(member, "shape") for member in members.values()):
            params[name] = whole
            if nesting.is_changed_by_json(whole):
                plans[name] = nesting.plan_of(whole)
            continue
        if isinstance(whole, nesting.NESTS):
            plans[name] = nesting.plan_of(whole, name)
        for key, member in members.items():
            if isinstance(member, np.generic):
                params[key], types[key] = member.item(), member.dtype.name
            elif hasattr(member, "shape"):
                arrays[key] = member
            else:
                params[key] = member
    if types:
        params[SCALAR_TYPES] = types
    items = max(map(size_of, arrays.values()), default=1)
    return Problem(arrays, items, params, {PLANS: plans} if plans else {})


def values_of(
    problem: Problem, others: Mapping[str, Any] | None = None, *, typed: bool = True
) -> dict[str, Any]:
    """A problem's arrays and parameters, and `others`, as a function's arguments by name."""
    values = {**(others or {}), **problem.params, **problem.arrays}
    for name, type_name in values.pop(SCALAR_TYPES, {}).items():
        values[name] = dtype_named(type_name).type(values[name]) if typed else values[name]
    if plans := problem.info.get(PLANS):
        nests = {name: nesting.built(plan, values) for name, plan in plans.items()}
        values = {k: v for k, v in values.items() if k.partition("[")[0] not in nests} | nests
    return values


def answer_of(result: object, *, is_numpy: bool) -> dict[str, Any]:
    """`result` is what a variant returned."""
    outputs = named(result, f"{OUTPUT} ") if isinstance(result, nesting.NESTS) else {OUTPUT: result}
    answer: dict[str, Any] = {}
    for name, whole in outputs.items():
        for key, member in nesting.members(name, whole):
            if member is None:
                answer[f"{key}{NOTHING}"] = None
            else:
                is_number = is_numpy and isinstance(member, _NUMBERS)
                answer[key] = np.array(member) if is_number else member
    return answer


def as_returned(answer: Answer) -> Any:
    """An answer in the form in which its function returned it."""
    flat = {k.removesuffix(NOTHING): None if k.endswith(NOTHING) else v for k, v in answer.items()}
    outputs = nesting.nested(flat)
    if list(outputs) == [OUTPUT]:
        return outputs[OUTPUT]
    is_tuple = all(name.startswith(f"{OUTPUT} ") for name in outputs)
    return tuple(outputs.values()) if is_tuple else outputs


def named(result: object, prefix: str) -> Mapping[str, Any]:
    if isinstance(result, Mapping):
        return result
    values = result if isinstance(result, tuple | list) else [result]
    return {f"{prefix}{number}": value for number, value in enumerate(values, 1)}
