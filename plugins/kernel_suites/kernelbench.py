"""KernelBench's format, in a worker: `Model`, `get_inputs`, `get_init_inputs` and `ModelNew`."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from hetbench import Answer, BoundModule, Problem, with_module
from kernel_suites import formats
from kernel_suites.building import load_candidate, member, run_module
from kernel_suites.suite import Dtype, Entry, Source

TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}  # the suite's rtol and atol
CORNER = 64  # rows and columns that show whether a matrix has a pattern


class KernelBench:
    def __init__(self, entry: Entry, dtype: Dtype) -> None:
        self._source, self._dtype = entry.source, dtype

    def prepare(self) -> Problem:
        import torch

        inputs = dict(enumerate(self._member("get_inputs")()))
        for number, value in inputs.items():
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                inputs[number] = value.to(getattr(torch, self._dtype))
        problem = formats.problem_of({k: (_group(value), value) for k, value in inputs.items()})
        return with_module(problem, lambda: self._build(self._member("Model")))

    def summarize(self, problem: Problem) -> str:
        return f"{self._dtype}, {problem.info['module']['mode']}"

    def reference(self, problem: Problem, *, compiles: bool) -> formats.Call:
        return self._call(problem, self._member("Model"), compiles)

    def candidate(self, problem: Problem, source: Source) -> formats.Call:
        name = "Model" if source.text == self._source.text else "ModelNew"
        return self._call(problem, member(load_candidate(source), name, source.path), False)

    def accepts(self, expected: Answer, actual: Answer) -> bool:
        """Whether the suite's own comparison does."""
        import torch

        limit = TOLERANCES[self._dtype]
        return all(
            right.dtype == actual[name].dtype
            and all(
                torch.allclose(*pair, rtol=limit, atol=limit)
                for pair in formats.pieces(right, actual[name])
            )
            for name, right in expected.items()
        )

    def _member(self, name: str) -> Any:
        path = self._source.path
        return member(_problem_module(path, self._source.text), name, path)

    def _build(self, kind: Callable[..., Any]) -> Any:
        import torch

        module = kind(*self._member("get_init_inputs")())
        is_converted = self._dtype != "float32" and isinstance(module, torch.nn.Module)
        return module.to(getattr(torch, self._dtype)) if is_converted else module

    def _call(self, problem: Problem, kind: Callable[..., Any], compiles: bool) -> formats.Call:
        import torch

        def build() -> Any:
            module = self._build(kind)
            if compiles:
                module.forward = torch.compile(module.forward)
            return module

        module = BoundModule(problem, build)

        def call(given: Problem) -> Answer:
            with torch.no_grad():
                return dict(_named("output", module(given, *formats.arguments_of(given))))

        return call


@functools.cache
def _problem_module(path: str, text: str) -> ModuleType:
    """Importing it may draw numbers, which must not shift those of the first inputs."""
    import torch

    with torch.random.fork_rng(
        [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    ):
        return run_module(path, text)


def _named(name: str, result: Any) -> list[tuple[str, Any]]:
    if not isinstance(result, tuple | list):
        return [(name, result)]
    return [pair for number, own in enumerate(result) for pair in _named(f"{name}[{number}]", own)]


def _group(value: Any) -> str:
    shape: Any = getattr(value, "shape", ())
    if len(shape) == 2 and shape[0] == shape[1] > 1:
        corner = value[:CORNER, :CORNER]
        if any(map(corner.equal, (corner.T, corner.triu(), corner.tril()))):
            return formats.PATTERNED
    return formats.FREE
