"""What the two formats share in a worker: how inputs are named and varied, and answers compared."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hetbench import Answer, Domain, Problem

Call = Callable[[Problem], Answer]

# An input's group decides which other values it gets. A kernel may rely on a matrix that is
# triangular or symmetric, and on anything at all in an input that the problem shapes itself.
FREE, PATTERNED, FIXED = "inputs", "patterned inputs", "fixed inputs"
DOMAINS = {
    FREE: Domain(skip=["random"]),
    PATTERNED: Domain(skip=["random", "large_mean", "zero_rows"]),
    FIXED: Domain(fixed=True),
}
PASSES, FAILS = "passes", "fails"  # the suite's own verdicts
PIECE = 1 << 24  # elements that are compared at once


def problem_of(inputs: Mapping[Any, tuple[str, Any]]) -> Problem:
    """`inputs` has each argument's group and value, in order."""
    import torch

    values = {f"{group}[{name!r}]": value for name, (group, value) in inputs.items()}
    arrays: dict[str, Any] = {k: v for k, v in values.items() if isinstance(v, torch.Tensor)}
    params = {name: value for name, value in values.items() if name not in arrays}
    items = max((array.numel() for array in arrays.values()), default=1)
    return Problem(arrays, items, params, {"arguments": list(values)})


def arguments_of(problem: Problem) -> list[Any]:
    arrays, params = problem.arrays, problem.params
    return [arrays[name] if name in arrays else params[name] for name in problem.info["arguments"]]


def have_same_shapes(expected: Answer, actual: Answer) -> bool:
    return expected.keys() == actual.keys() and all(
        array.shape == actual[name].shape for name, array in expected.items()
    )


def pieces(right: Any, given: Any) -> Iterator[tuple[Any, Any]]:
    """Two tensors of one shape, a little at a time, as floats of at least 32 bits."""
    import torch

    dtype = torch.float64 if right.element_size() == 8 else torch.float32
    for one, other in zip(right.flatten().split(PIECE), given.flatten().split(PIECE), strict=True):
        yield one.to(dtype), other.to(dtype)
