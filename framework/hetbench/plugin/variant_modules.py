"""The `setup` and `run_kernel` hooks of a plugin that keeps each variant in a module."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from hetbench.devices.base import Device
from hetbench.hookspecs import hookimpl
from hetbench.plugin.declarations import Variant
from hetbench.plugin.problem import Problem
from hetbench.verification.comparisons import Answer

Kernel = Callable[[Problem, Any], Answer]  # the second argument is the variant's device


def hooks_for_modules(
    package: str, modules: Mapping[Variant, str]
) -> tuple[Callable[..., Kernel], Callable[..., Answer]]:
    """Use as `setup, run_kernel = hooks_for_modules(...)`.

    Each module of `package` has a `setup(problem, device, **options)`, which returns the function
    of `(problem, device)` that is timed. A module is imported only when its variant runs.

    For example, `hooks_for_modules("my_package", {Variant("reference", "cpu"): "plain",
    Variant("cuda", "cuda"): "gpu"})`.
    """

    @hookimpl
    def setup(
        variant: Variant, problem: Problem, device: Device, options: Mapping[str, Any]
    ) -> Kernel:
        module = importlib.import_module(f"{package}.{modules[variant]}")
        kernel: Kernel = module.setup(problem, device, **options)
        return kernel

    @hookimpl
    def run_kernel(problem: Problem, device: Device, state: Kernel) -> Answer:
        return state(problem, device)

    return setup, run_kernel
