"""The hooks of a `Benchmark`. They call its functions with the arguments that each one names."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hetbench.devices.base import Device
from hetbench.devices.libraries.arrays import made_on
from hetbench.hookspecs import hookimpl
from hetbench.plugin.benchmark import Benchmark, Implementation
from hetbench.plugin.declarations import REFERENCE, Option, Parameter, Plugin, Variant, Workload
from hetbench.plugin.functions.arguments import UNNAMED, arguments_of, bind, call, settings
from hetbench.plugin.functions.modules import BoundModule, with_module
from hetbench.plugin.functions.values import answer_of, as_returned, named, problem_of, values_of
from hetbench.plugin.problem import GRADIENT, Problem
from hetbench.support.dtypes import dtype_named
from hetbench.support.errors import InputError, PluginError
from hetbench.verification.comparisons import Answer
from hetbench.verification.outputs import Declared, Output, verify_rounding

ARGUMENTS = "arguments"  # the key in `Problem.info` of the inputs that a module is called with
_GIVEN_TO_INPUTS = ("rng", "seed")
# The fields that a `Benchmark` hands on to its `Plugin`.
_SHARED = (
    "summary", "unit", "metric", "cache_answers", "reference_files", "domains", "equal_nan",
    "arrays", "buffers", "gradients", "random", "baseline", "other_values",
)  # fmt: skip


class FunctionHooks:
    def __init__(self, benchmark: Benchmark) -> None:
        for role, known in (
            ("inputs", benchmark.functions),
            (REFERENCE, benchmark.implementations),
        ):
            if role not in known:
                raise PluginError(f"{benchmark.name} has no function marked with its .{role}")
        if not isinstance(outputs := benchmark.outputs, Mapping) or not all(
            isinstance(declared, Declared) for declared in outputs.values()
        ):
            raise PluginError(
                f"the outputs of {benchmark.name} must be a dict of Output, Indexes or Quantised"
            )
        if benchmark.random == "statistics" and "verify" not in benchmark.functions:
            raise PluginError(
                f'{benchmark.name} has random="statistics", so mark a function with its .verify'
            )
        self._benchmark = benchmark

    @hookimpl
    def describe(self) -> Plugin:
        benchmark = self._benchmark
        parameters: dict[str, Parameter] = {}
        defaults: dict[str, Any] = {}
        optional: dict[str, Any] = {}
        found = settings(benchmark.functions["inputs"], _GIVEN_TO_INPUTS, Path, bool, tuple)
        for name, default, choices in found:
            if isinstance(default, tuple) and not _are_plain(default):
                continue
            bases = (base for base in (Path, tuple) if isinstance(default, base))
            kind = next(bases, type(default))
            parameters[name] = Parameter(name, kind, choices=choices)
            if kind in (bool, tuple):
                optional[name] = default
            else:
                defaults[name] = default
        parameters |= {parameter.name: parameter for parameter in benchmark.parameters}
        variants = [
            self._variant(marked, parameters) for marked in benchmark.implementations.values()
        ]
        workloads = [
            Workload(name, {**defaults, **values}, optional=optional)
            for name, values in (benchmark.workloads or {"default": {}}).items()
        ]
        fields = {name: getattr(benchmark, name) for name in _SHARED}
        fields["other_values"] |= benchmark.implementations[REFERENCE].is_module
        return Plugin(
            benchmark.name, variants, workloads, parameters=list(parameters.values()), **fields
        )

    def _variant(self, implementation: Implementation, parameters: Mapping[str, Any]) -> Variant:
        variant, function, *_ = implementation
        found = () if variant.name == REFERENCE else settings(function, parameters)
        options = {
            name: Option(name, value, choices=choices)
            for name, value, choices in found
            if choices or type(value) is not float  # such as an epsilon, which is no speed knob
        }
        options |= {option.name: option for option in variant.options}
        taken = [argument.name for argument in arguments_of(function)]
        filled = [name for name in self._benchmark.buffers if name in taken]
        writes = list(dict.fromkeys([*variant.writes, *filled]))
        return replace(variant, options=list(options.values()), writes=writes)

    @hookimpl
    def prepare(self, workload: Workload) -> Problem:
        given = {
            "device": made_on(),
            **workload.optional,
            **workload.params,
            "rng": np.random.default_rng(workload.seed),
            "seed": workload.seed,
        }
        if any(str(value).startswith(("bfloat", "float8")) for value in workload.params.values()):
            dtype_named("bfloat16")  # NumPy knows these names once ml_dtypes, which is slow, loads
        try:
            made = call(self._benchmark.functions["inputs"], given)
        except (TypeError, ValueError, KeyError) as error:
            if lists := [k for k, v in workload.params.items() if type(v) is str and "," in v]:
                advice = f"to sweep {lists[0]}, give it choices, as in `{lists[0]}: Literal[...]`"
                raise InputError(f"the inputs function raised {error!r}; {advice}") from None
            raise
        problem = problem_of(made, workload)
        if count := self._benchmark.items:
            readable = problem if self._benchmark.arrays else problem.on_host()
            problem = replace(problem, items=call(count, values_of(readable)))
        if (reference := self._benchmark.implementations[REFERENCE]).is_module:
            names = list(named(made, UNNAMED))
            problem = replace(problem, info={**problem.info, ARGUMENTS: names})
            problem = with_module(problem, partial(call, reference.function, values_of(problem)))
        return problem

    @hookimpl
    def setup(
        self, variant: Variant, problem: Problem, device: Device, options: Mapping[str, Any]
    ) -> Callable[[Problem], Any]:
        _, function, is_setup, is_module = self._benchmark.implementations[variant.name]

        others = {"device": device, **options}
        typed = not variant.arrays  # the libraries take Python's numbers, and not NumPy's
        values = values_of(problem, others, typed=typed)
        for name in options.keys() & {*problem.params, *problem.arrays}:
            if options[name] != variant.defaults[name]:
                raise PluginError(f"{name} is an input, so it cannot be set as an option")
        if is_module:
            module = BoundModule(problem, partial(call, function, values))
            names = problem.info[ARGUMENTS]
            return lambda given: module(given, *map(values_of(given).__getitem__, names))
        if is_setup and not callable(function := call(function, values)):
            raise PluginError(f"{variant.name} has setup=True, and must return a function")
        bound = bind(function, [*values], needs_all=not is_setup)
        return lambda given: bound(values_of(given, others, typed=typed))

    @hookimpl
    def run_kernel(
        self, variant: Variant, problem: Problem, state: Callable[[Problem], Any]
    ) -> Any:
        result = state(problem)
        if callable(result):
            raise PluginError(f"{variant.name} returned a function; mark it with setup=True")
        if result is None and not variant.writes:
            raise PluginError(
                f"{variant.name} returned None; return an array, or a tuple or dict of them, or "
                "name the inputs that it changes with writes="
            )
        return {} if result is None else answer_of(result, is_numpy=not variant.arrays)

    @hookimpl
    def verify(self, problem: Problem, expected: Answer, actual: Answer) -> Any:
        benchmark = self._benchmark
        function = benchmark.functions.get("verify")
        if function and not problem.is_backward:
            answers = {"expected": as_returned(expected), "actual": as_returned(actual)}
            try:
                return call(function, {**values_of(problem), **answers})
            except AssertionError as error:
                return " ".join(str(error).split()) or "an assertion in verify failed"
        outputs: dict[str, Declared] = {name: Output() for name in expected}
        for name, output in benchmark.outputs.items():
            if not benchmark.gradients or name.startswith(GRADIENT) == problem.is_backward:
                outputs[name] = output
        for name, output in outputs.items():
            if isinstance(output, Output) and output.rtol is None and output.atol is None:
                outputs[name] = replace(output, rtol=benchmark.rtol, atol=benchmark.atol)
        return verify_rounding(
            expected, actual, problem.arrays, outputs=outputs, equal_nan=benchmark.equal_nan
        )

    @hookimpl
    def work(self, problem: Problem) -> Any:
        function = self._benchmark.functions.get("work")
        values = {"backward": problem.is_backward, **values_of(problem)}
        return call(function, values) if function else None


def _are_plain(values: tuple[Any, ...]) -> bool:
    return all(isinstance(value, int | float | str) for value in values)
