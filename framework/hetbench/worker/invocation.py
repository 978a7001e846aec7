"""One call of a variant or a reference: its pass, its seed, and the inputs that it writes."""

import functools
import random
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from hetbench.devices.libraries.arrays import Arrays, Library
from hetbench.plugin.declarations import REFERENCE, Plugin, Variant
from hetbench.plugin.problem import GRADIENT, UPSTREAM, Problem
from hetbench.results.failures import ContractError
from hetbench.support.errors import UnsupportedError
from hetbench.verification.arrays import cast, dtype_of, namespace

RunKernel = Callable[[Problem], Any]


class Invocation:
    def __init__(self, plugin: Plugin, variant: Variant, library: Library | None) -> None:
        self._plugin, self._variant, self._library = plugin, variant, library
        self._has_gradients = bool(plugin.gradients) and variant.arrays in ("torch", "jax")
        self._writes_of_both = [*variant.writes, *plugin.variant(REFERENCE).writes]

    def begin(
        self, run_kernel: RunKernel, problem: Problem, expected: Collection[str] | None
    ) -> Callable[[], Any]:
        """Do what precedes the clock, and return the function to time.

        `problem` has the variant's own arrays. `expected` has the names in the reference's answer.
        """
        if self._plugin.random == "seed":
            seed_generators(problem.params.get("seed", 0), self._library)
        if problem.is_backward:
            return self._after_forward(run_kernel, problem)
        if self._has_gradients:  # a forward pass in training also saves what the backward one needs
            run_kernel = functools.partial(self._forward, run_kernel)
        if not self._variant.writes:
            return lambda: run_kernel(problem)
        written = {name: problem.arrays[name] for name in problem.named(self._variant.writes)}
        return lambda: with_written(run_kernel(problem), written, expected)

    def renamed(self, answer: Any, problem: Problem, expected: Collection[str] | None) -> Any:
        """One side may write in place what the other returns. Those are paired in their order."""
        if not (self._writes_of_both and expected and isinstance(answer, Mapping)):
            return answer
        missing = [name for name in expected if name not in answer]
        extra = [name for name in answer if name not in expected]
        written = set(problem.named(self._writes_of_both))
        if len(missing) != len(extra) or not (written >= {*missing} or written >= {*extra}):
            return answer
        names = dict(zip(extra, missing, strict=True))
        return {names.get(name, name): array for name, array in answer.items()}

    def _forward(self, run_kernel: RunKernel, problem: Problem) -> Arrays:
        return self._differentiate(run_kernel, problem)[0]

    def _after_forward(self, run_kernel: RunKernel, problem: Problem) -> Callable[[], Arrays]:
        if not self._has_gradients:
            raise UnsupportedError("only a variant with PyTorch's or JAX's arrays has gradients")
        assert self._library
        outputs, pullback = self._differentiate(run_kernel, problem)
        upstream = {}
        for key, gradient in problem.arrays.items():
            if (name := key.removeprefix(UPSTREAM)) != key:
                output: Any = outputs.get(name)
                if getattr(output, "shape", None) != gradient.shape:
                    raise ContractError(
                        f"its forward pass gave no array {name!r} of the shape "
                        f"{tuple(gradient.shape)}; a Python number has no gradient"
                    )
                upstream[name] = cast(gradient, dtype=dtype_of(output))
                self._library.wait_for(output)
        return lambda: {
            GRADIENT + name: self._missing_gradient(name, problem) if array is None else array
            for name, array in pullback(upstream).items()
        }

    def _missing_gradient(self, name: str, problem: Problem) -> Any:
        if self._variant.name == REFERENCE:
            raise ContractError(
                f"no gradient reaches {name}; look for a detach, or for a module's parameter that "
                "was assigned (use torch.func.functional_call), or take it out of gradients"
            )
        return namespace(array := problem.arrays[name]).zeros_like(array)

    def _differentiate(self, run_kernel: RunKernel, problem: Problem) -> tuple[Arrays, Any]:
        assert self._library
        inputs = {name: problem.arrays[name] for name in problem.named(self._plugin.gradients)}
        return self._library.differentiate(
            lambda leaves: run_kernel(problem.with_arrays({**problem.arrays, **leaves})), inputs
        )


def seed_generators(seed: int, library: Library | None) -> None:
    random.seed(seed)
    np.random.seed(seed % (1 << 32))
    if library:
        library.seed(seed)


def with_written(result: Any, written: Arrays, expected: Collection[str] | None) -> Any:
    """What a call returned, and the inputs that it wrote.

    An input that is also returned stands once, under the name that the reference has for it.
    """
    if not isinstance(result := {} if result is None else result, Mapping):
        return result
    answer = dict(result)
    for name, array in written.items():
        aliases = [key for key, output in answer.items() if output is array]
        if expected is None or name in expected:
            for alias in (key for key in aliases if key not in (expected or ())):
                del answer[alias]
            answer[name] = array
        elif not aliases:
            answer[name] = array
    return answer
