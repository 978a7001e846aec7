"""SOL-ExecBench's format, in a worker: a definition, one of its workloads, and the solutions."""

import functools
import importlib.util
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from hetbench import Answer, InputError, Problem, UnsupportedError
from kernel_suites import definitions, formats
from kernel_suites.building import load_solution, member, run_module
from kernel_suites.definitions import Custom, Line, Scalar, Stored, Tensor, Tolerance, shape_of
from kernel_suites.formats import FIXED, FREE
from kernel_suites.suite import Entry, Source

# The suite reads what a random input stands for from its name, and a solution may rely on that.
# Each has its group, and a function that shapes normally distributed values.
MEANINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    r"(attention|causal)_mask": (FIXED, lambda x: _mask(x)),
    r".*_mask": (FIXED, lambda x: x > 0),
    r"(rope_)?cos(_cached)?": (FIXED, lambda x: x.cos()),
    r"(rope_)?sin(_cached)?": (FIXED, lambda x: x.sin()),
    r"(.*_)?(rstd|std|var|variance)\d*": (FIXED, lambda x: x.abs() + 0.1),
    r"A_cumsum": (FIXED, lambda x: (-x.sigmoid() / 10).cumsum(-1)),
    r"A_log": (FIXED, lambda x: -1 - 4 * x.sigmoid()),
    r"g": (FIXED, lambda x: -5 * x.sigmoid()),
    r"A": (FREE, lambda x: -x.sigmoid()),
    r"(attn|attention|routing)_weights": (FIXED, lambda x: x.softmax(-1)),
    r"(.*_)?(weights?|projs?|weight_matrix)\d*": (FREE, lambda x: _scaled_by_fan_in(x)),
}
LARGEST_INTEGER = 1024


class ExecBench:
    def __init__(self, entry: Entry) -> None:
        self._path, self._line = entry.source.path, msgspec.convert(entry.line, Line)
        self._definition = definitions.read_definition(entry.source)

    def prepare(self) -> Problem:
        inputs: dict[str, tuple[str, Any]] = {}
        custom = functools.cache(self._custom_inputs)
        for name, tensor in self._definition.inputs.items():
            match self._line.inputs[name]:
                case Scalar(value):
                    inputs[name] = FIXED, value
                case Stored() as stored:
                    inputs[name] = FIXED, self._load(stored)
                case Custom():
                    if name not in custom():
                        raise InputError(f"{self._path}: custom_inputs_entrypoint gives no {name}")
                    inputs[name] = FIXED, custom()[name]
                case _:
                    inputs[name] = self._random(name, tensor)
        return formats.problem_of(inputs)

    def summarize(self, problem: Problem) -> str:
        axes = self._definition.axes
        varying = (name for name in axes if isinstance(axes[name], definitions.Variable))
        return " ".join(f"{name}={self._line.axes[name]}" for name in varying)

    def reference(self, problem: Problem, *, compiles: bool) -> formats.Call:
        import torch

        run = self._member("run")
        run = torch.compile(run) if compiles else run
        return lambda given: self._named(run(*formats.arguments_of(given)))

    def candidate(self, problem: Problem, source: Source) -> formats.Call:
        import torch

        solution, run = load_solution(source)
        if not solution.spec.destination_passing_style:
            return lambda given: self._named(run(*formats.arguments_of(given)))
        place = next(iter(problem.arrays.values()), torch.empty(0)).device
        outputs = {
            name: (shape_of(tensor, self._line.axes), _dtype(tensor))
            for name, tensor in self._definition.outputs.items()
        }

        def call(given: Problem) -> Answer:
            answer = {k: torch.empty(s, dtype=t, device=place) for k, (s, t) in outputs.items()}
            run(*formats.arguments_of(given), *answer.values())
            return answer

        return call

    def accepts(self, expected: Answer, actual: Answer) -> bool:
        """Whether the workload's own tolerance does."""
        tolerance = self._line.tolerance or Tolerance()
        return all(_is_within(tolerance, right, actual[name]) for name, right in expected.items())

    @functools.cached_property
    def _module(self) -> Any:
        return run_module(f"{self._path}#reference", self._definition.reference)

    def _member(self, name: str) -> Any:
        return member(self._module, name, f"{self._path}: reference")

    def _named(self, result: Any) -> Answer:
        names = self._definition.outputs
        if isinstance(result, Mapping):
            return dict(result)
        values = result if isinstance(result, tuple | list) else [result]
        if result is None or len(values) != len(names):
            raise InputError(f"it must return the outputs of {self._path}: {', '.join(names)}")
        return dict(zip(names, values, strict=True))

    def _custom_inputs(self) -> Mapping[str, Any]:
        import torch

        scalars = {k: own.value for k, own in self._line.inputs.items() if isinstance(own, Scalar)}
        make = self._member(self._definition.custom_inputs_entrypoint or "")
        made: Mapping[str, Any] = make({**self._line.axes, **scalars}, torch.empty(0).device)
        return made

    def _load(self, stored: Stored) -> Any:
        if not importlib.util.find_spec("safetensors"):
            raise UnsupportedError("safetensors is not installed; pip install safetensors")
        import safetensors
        import torch

        with safetensors.safe_open(definitions.stored_file(stored, self._path), "pt") as file:
            return file.get_tensor(stored.tensor_key).to(torch.empty(0).device)

    def _random(self, name: str, tensor: Tensor) -> tuple[str, Any]:
        import torch

        shape, dtype, group = shape_of(tensor, self._line.axes), _dtype(tensor), FREE
        if dtype is torch.bool:
            values = torch.randn(shape) > 0
        elif not dtype.is_floating_point:
            limit = min(LARGEST_INTEGER, torch.iinfo(dtype).max + 1)
            values = torch.randint(-limit, limit, shape)
        elif dtype.itemsize == 1:
            values = torch.randn(shape).clamp(-2, 2)
        else:
            values = torch.randn(shape)
            if pattern := next((own for own in MEANINGS if re.fullmatch(own, name)), None):
                group, shaped = MEANINGS[pattern]
                values = shaped(values)
        if values.is_floating_point():
            values = values.clamp(min=torch.finfo(dtype).min) if dtype.itemsize < 8 else values
        return group, values.to(dtype).item() if tensor.shape is None else values.to(dtype)


def _dtype(tensor: Tensor) -> Any:
    import torch

    if tensor.dtype.startswith("float4"):
        raise UnsupportedError(f"{tensor.dtype} is not supported")
    return getattr(torch, tensor.dtype)


def _mask(values: Any) -> Any:
    """A square one is causal, and is added to the scores."""
    if values.ndim > 1 and values.shape[-1] == values.shape[-2]:
        return values.fill_(-math.inf).triu(1)
    return values > 0


def _scaled_by_fan_in(values: Any) -> Any:
    return values / math.sqrt(values.shape[-1]) if values.ndim > 1 else values


def _is_within(tolerance: Tolerance, expected: Any, actual: Any) -> bool:
    matched, cap = 0, tolerance.max_error_cap or math.inf
    for right, given in formats.pieces(expected, actual):
        errors = (given - right).abs()
        limits = tolerance.max_atol + tolerance.max_rtol * right.abs()
        if tolerance.allow_negative_inf:
            errors[right.isneginf() & given.isneginf()] = 0
        if not (errors < cap).all():  # which a NaN or an infinity fails too
            return False
        matched += int((errors <= limits).sum())
    is_blank = bool(expected.float().any()) and not actual.float().any()
    return matched >= tolerance.required_matched_ratio * expected.numel() and not is_blank
