"""Runs one variant in this process, unverified and untimed, for a plugin's own commands."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hetbench.devices.discovery import cuda_devices_here, find_devices, open_device
from hetbench.devices.info import DeviceInfo
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import REFERENCE, Plugin, Variant
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.problem import Answer, Problem
from hetbench.plugin.registry import load_plugin
from hetbench.support.errors import InputError
from hetbench.worker.device_arrays import DeviceArrays, open_library


class Runner:
    """One variant on one device. If neither is named, the fastest available pair is used.

    The variant's `setup` gets the first problem, and its state is reused for later problems.
    """

    def __init__(
        self,
        plugin: str | Path | Benchmark,
        *,
        variant: str | None = None,
        device: str | None = None,
        threads: int | None = None,
        options: Mapping[str, object] | None = None,
    ) -> None:
        plugin = as_plugin(plugin)
        # Nothing is verified here, so an extension's variant runs only if it is asked for.
        loaded = load_plugin(plugin, with_extensions=False)
        if variant and all(variant != own.name for own in loaded.description.variants):
            loaded = load_plugin(plugin)
            loaded.variant(variant)
        self.variant, info = _choose(loaded.description, variant, device)
        self._hooks = loaded.provider(self.variant).hooks
        self.options = self.variant.defaults | {
            name: self.variant.option(name).parameter.parse(value)
            for name, value in (options or {}).items()
        }
        library = self.variant.arrays
        self._library = open_library(library, info.name) if library else None
        self.device = open_device(info, threads, for_library=bool(library))
        self._is_set_up = False
        self._state: Any = None

    def run(
        self, problem: Problem, progress: Callable[[float, float], None] | None = None
    ) -> Answer:
        """Compute the answer. Its arrays are overwritten by the next run."""
        arguments = {"variant": self.variant, "device": self.device, "options": self.options}
        arrays = DeviceArrays(self._library, self.device, problem) if self._library else None
        if not self._is_set_up:
            given = arrays.for_setup() if arrays else problem
            self._state = self._hooks.setup(**arguments, problem=given)
            self.device.end_setup()
            self.device.keep_spare_memory()
            self._is_set_up = True
        self.device.on_progress = progress
        self.device.begin_sample()

        def run_kernel(given: Problem) -> Answer:
            answer: Answer = self._hooks.run_kernel(**arguments, problem=given, state=self._state)
            return answer

        if not arrays:
            return run_kernel(problem)
        arrays.prepare()
        return arrays.run(run_kernel)


def _choose(plugin: Plugin, variant: str | None, device: str | None) -> tuple[Variant, DeviceInfo]:
    variants = [plugin.variant(variant)] if variant else list(plugin.variants)
    # Probing in a subprocess takes most of a second. This process would load the driver anyway.
    first = next((one for one in variants if one.backend != "cpu"), variants[0])
    if first.backend == "cuda" and not first.arrays and first.name != REFERENCE:
        for info in cuda_devices_here():
            if device in (None, info.name) and first.runs_on(info):
                return first, info
    backends = ["cuda", "opencl"] if device else [one.backend for one in variants]
    inventory = find_devices(backends, for_libraries=any(one.arrays for one in variants))
    pairs = [
        (candidate, info)
        for candidate in variants
        for info in (
            [inventory.named(device)] if device else inventory.preferred(candidate.backend)
        )
        if candidate.runs_on(info)
    ]
    if not pairs and device:
        raise InputError(f"{variant or plugin.name} does not run on {device}")
    if not pairs:
        raise InputError(f"{variant} has no device: {variants[0].why_no_device(inventory)}")
    # Prefer a GPU, then native CPU code, then OpenCL on a CPU. Ties go to the first declared.
    return min(
        pairs,
        key=lambda pair: (pair[0].name == REFERENCE, not pair[1].is_gpu, pair[1].backend != "cpu"),
    )
