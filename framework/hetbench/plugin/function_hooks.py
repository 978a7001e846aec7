"""The hooks of a `Benchmark`. They call its functions with the arguments that each one names."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import numpy as np

from hetbench.devices.base import Device
from hetbench.devices.libraries.arrays import to_numpy
from hetbench.hookspecs import hookimpl
from hetbench.plugin.benchmark import Benchmark, Function
from hetbench.plugin.declarations import REFERENCE, Option, Parameter, Plugin, Variant, Workload
from hetbench.plugin.problem import Problem
from hetbench.support.dtypes import dtype_named
from hetbench.support.errors import InputError, PluginError
from hetbench.verification.comparisons import Answer
from hetbench.verification.outputs import Declared, Output, verify_rounding

UNNAMED = "input "  # inputs that come in a tuple are named "input 1", "input 2" and so on
SCALAR_TYPES = "scalar types"  # the key in `Problem.params` that keeps NumPy scalars' types
_GIVEN_TO_INPUTS = ("rng", "seed")
_NUMBERS = (np.generic, int, float, complex)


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
        self._benchmark = benchmark

    @hookimpl
    def describe(self) -> Plugin:
        own = self._benchmark
        settings = list(_settings(own.functions["inputs"], _GIVEN_TO_INPUTS, Path))
        defaults = {name: default for name, default, _ in settings}
        parameters = {
            name: Parameter(name, Path if isinstance(value, Path) else type(value), choices=choices)
            for name, value, choices in settings
        } | {parameter.name: parameter for parameter in own.parameters}
        variants = []
        for variant, function, _ in own.implementations.values():
            found = () if variant.name == REFERENCE else _settings(function, parameters)
            options = {
                name: Option(name, value, choices=choices)
                for name, value, choices in found
                if choices or type(value) is not float  # such as an epsilon, which is no speed knob
            }
            options |= {option.name: option for option in variant.options}
            variants.append(replace(variant, options=list(options.values())))
        named = own.workloads or {"default": {}}
        workloads = [Workload(name, {**defaults, **values}) for name, values in named.items()]
        shared = ("summary", "unit", "metric", "cache_answers", "reference_files")
        fields = {name: getattr(own, name) for name in (*shared, "domains", "equal_nan")}
        return Plugin(own.name, variants, workloads, parameters=[*parameters.values()], **fields)

    @hookimpl
    def prepare(self, workload: Workload) -> Problem:
        given = {
            **workload.params,
            "rng": np.random.default_rng(workload.seed),
            "seed": workload.seed,
        }
        if any(str(value).startswith(("bfloat", "float8")) for value in workload.params.values()):
            dtype_named("bfloat16")  # NumPy knows these names once ml_dtypes, which is slow, loads
        try:
            made = _call(self._benchmark.functions["inputs"], given)
        except (TypeError, ValueError, KeyError) as error:
            if lists := [k for k, v in workload.params.items() if type(v) is str and "," in v]:
                advice = f"to sweep {lists[0]}, give it choices, as in `{lists[0]}: Literal[...]`"
                raise InputError(f"the inputs function raised {error!r}; {advice}") from None
            raise
        params = {k: str(v) if isinstance(v, Path) else v for k, v in workload.params.items()}
        arrays, types = {}, {}
        for name, value in _named(made, UNNAMED, "the inputs function").items():
            if isinstance(value, np.generic):
                params[name], types[name] = value.item(), value.dtype.name
            elif hasattr(value, "shape"):
                arrays[name] = to_numpy(value)
                params.pop(name, None)
            else:
                params[name] = value
        params |= {SCALAR_TYPES: types} if types else {}
        problem = Problem(arrays, max((one.size for one in arrays.values()), default=1), params)
        if count := self._benchmark.items:
            problem = replace(problem, items=_call(count, _values(problem)))
        return problem

    @hookimpl
    def setup(
        self, variant: Variant, problem: Problem, device: Device, options: Mapping[str, Any]
    ) -> Callable[[Problem], Any]:
        _, function, is_setup = self._benchmark.implementations[variant.name]

        others = {"device": device, **options}
        typed = not variant.arrays  # the libraries take Python's numbers, and not NumPy's
        values = _values(problem, others, typed=typed)
        for name in options.keys() & {*problem.params, *problem.arrays}:
            if options[name] != variant.defaults[name]:
                raise PluginError(f"{name} is an input, so it cannot be set as an option")
        if is_setup and not callable(function := _call(function, values)):
            raise PluginError(f"{variant.name} has setup=True, and must return a function")
        bound = _bind(function, [*values], needs_all=not is_setup)
        return lambda given: bound(_values(given, others, typed=typed))

    @hookimpl
    def run_kernel(
        self, variant: Variant, problem: Problem, state: Callable[[Problem], Any]
    ) -> Any:
        result = state(problem)
        if callable(result):
            raise PluginError(f"{variant.name} returned a function; mark it with setup=True")
        answer = _named(result, "output ", variant.name)
        if not isinstance(result, Mapping | tuple | list):
            answer = {"output": result}
        if variant.arrays:
            return answer
        return {k: np.array(v) if isinstance(v, _NUMBERS) else v for k, v in answer.items()}

    @hookimpl
    def verify(self, problem: Problem, expected: Answer, actual: Answer) -> Any:
        own = self._benchmark
        if function := own.functions.get("verify"):
            answers = {"expected": _unnamed(expected), "actual": _unnamed(actual)}
            try:
                return _call(function, {**_values(problem), **answers})
            except AssertionError as error:
                return " ".join(str(error).split()) or "an assertion in verify failed"
        outputs = {name: Output() for name in expected} | dict(own.outputs)
        for name, output in outputs.items():
            if isinstance(output, Output) and output.rtol is None and output.atol is None:
                outputs[name] = replace(output, rtol=own.rtol, atol=own.atol)
        return verify_rounding(
            expected, actual, problem.arrays, outputs=outputs, equal_nan=own.equal_nan
        )

    @hookimpl
    def work(self, problem: Problem) -> Any:
        function = self._benchmark.functions.get("work")
        return _call(function, _values(problem)) if function else None


def _named(result: object, prefix: str, who: str) -> Mapping[str, Any]:
    if result is None:
        raise PluginError(f"{who} returned None; return an array, or a tuple or dict of them")
    if isinstance(result, Mapping):
        return result
    values = result if isinstance(result, tuple | list) else [result]
    return {f"{prefix}{number}": value for number, value in enumerate(values, 1)}


def _unnamed(answer: Answer) -> Any:
    """An answer in the form in which its function returned it."""
    if [*answer] == ["output"]:
        return answer["output"]
    return tuple(answer.values()) if "output 1" in answer else answer


def _values(
    problem: Problem, others: Mapping[str, Any] | None = None, *, typed: bool = True
) -> dict[str, Any]:
    """A problem's arrays and parameters, and `others`, as a function's arguments by name."""
    values = {**(others or {}), **problem.params, **problem.arrays}
    for name, type_name in values.pop(SCALAR_TYPES, {}).items():
        values[name] = dtype_named(type_name).type(values[name]) if typed else values[name]
    return values


def _call(function: Function, values: Mapping[str, Any]) -> Any:
    return _bind(function, [*values])(values)


def _bind(
    function: Function, known: Collection[str], *, needs_all: bool = False
) -> Callable[[Mapping[str, Any]], Any]:
    """Match the function's arguments to these names. Unnamed inputs fill the others, in order."""
    count = sum(name.startswith(UNNAMED) for name in known)
    unnamed = [f"{UNNAMED}{number}" for number in range(1, count + 1)]
    by_position: list[str] = []
    by_keyword: dict[str, str] = {}
    for one in _arguments(function):
        if one.kind is one.VAR_POSITIONAL:
            by_position += [*by_keyword.values(), *unnamed]
            by_keyword, unnamed = {}, []
        elif one.kind is one.VAR_KEYWORD or (
            one.name not in known and one.default is not one.empty
        ):
            continue
        elif one.name not in known and not unnamed:
            others = f", and {count} of other names" if count else ""
            names = ", ".join(name for name in known if not name.startswith(UNNAMED))
            raise PluginError(
                f"{getattr(function, '__name__', function)} takes {one.name!r}, and there is no "
                f"such input; its arguments can be: {names}{others}"
            )
        elif one.kind is one.KEYWORD_ONLY or by_keyword or one.default is not one.empty:
            by_keyword[one.name] = one.name if one.name in known else unnamed.pop(0)
        else:
            by_position.append(one.name if one.name in known else unnamed.pop(0))
    if needs_all and unnamed:
        raise PluginError(
            f"{getattr(function, '__name__', function)} takes only {count - len(unnamed)} of the "
            f"{count} unnamed inputs, which fill no argument with a default or with a parameter's "
            "name; have the inputs function return a dict"
        )
    return lambda values: function(
        *(values[name] for name in by_position), **{k: values[v] for k, v in by_keyword.items()}
    )


def _arguments(function: Function) -> Collection[inspect.Parameter]:
    try:
        return inspect.signature(function).parameters.values()
    except ValueError:  # a built-in function, such as torch.matmul
        return [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]


def _settings(
    function: Function, taken: Collection[str], *other_types: type
) -> Iterator[tuple[str, Any, tuple[Any, ...]]]:
    """The name, default and `Literal` choices of each argument with a plain default."""
    for one in _arguments(function) if inspect.isfunction(inspect.unwrap(function)) else ():
        is_setting = type(one.default) in (int, float, str) or isinstance(one.default, other_types)
        if is_setting and one.name not in taken:
            hint = one.annotation
            if isinstance(hint, str) and "Literal[" in hint:  # under `from __future__`
                hint = eval(hint, inspect.unwrap(function).__globals__)
            yield one.name, one.default, get_args(hint) if get_origin(hint) is Literal else ()
