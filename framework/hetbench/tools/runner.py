"""Runs one variant in this process, unverified and untimed, for a plugin's own commands."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

from hetbench.devices.discovery import cuda_devices_here, find_devices, open_device
from hetbench.devices.info import DeviceInfo
from hetbench.devices.libraries.opening import open_library
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import REFERENCE, Plugin, Variant
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.problem import Problem
from hetbench.plugin.registry import load_plugin
from hetbench.support.errors import DeviceError, DeviceMemoryError, InputError, InputWarning
from hetbench.verification.comparisons import Answer
from hetbench.worker.feeds.base import Feed, Recipient
from hetbench.worker.feeds.library import LibraryFeed
from hetbench.worker.invocation import with_written

_Pair = tuple[Variant, DeviceInfo]


class Runner:
    """One variant on one device. If neither is named, the fastest available pair is used.

    The variant's `setup` gets the first problem, and its state is reused for later problems. If no
    variant is named, a `DeviceError` before the first answer gives a warning, and the next pair
    takes over; so `variant` and `device` may change until then.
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
        self._plugin = load_plugin(plugin, with_extensions=False)
        if variant and all(variant != known.name for known in self._plugin.description.variants):
            self._plugin = load_plugin(plugin)
            self._plugin.variant(variant)
        self._threads, self._given = threads, options or {}
        pairs = _ranked_pairs(self._plugin.description, variant, device)
        first = next(pairs)
        for name in self._given:
            first[0].option(name)
        self._fallbacks: Iterator[_Pair] = iter(()) if variant else pairs
        self._open(*first)

    def run(
        self, problem: Problem, progress: Callable[[float, float], None] | None = None
    ) -> Answer:
        """Compute the answer. Its arrays are overwritten by the next run."""
        while True:
            try:
                answer = self._run(problem, progress)
            except DeviceError as error:
                self._fall_back(error)
            else:
                self._fallbacks = iter(())
                return answer

    def _open(self, variant: Variant, info: DeviceInfo) -> None:
        self.variant, self._info = variant, info
        self._hooks = self._plugin.provider(variant).hooks
        self.options = variant.defaults | {
            name: variant.option(name).parameter.parse(value)
            for name, value in self._given.items()
            if name in variant.defaults
        }
        self._is_set_up = False
        self._state: Any = None
        try:
            self._library = open_library(variant.arrays, info.name) if variant.arrays else None
            self.device = open_device(info, self._threads, for_library=bool(variant.arrays))
        except DeviceError as error:
            self._fall_back(error)

    def _fall_back(self, error: DeviceError) -> None:
        """Open the next pair on another device, or raise the error if there is none."""
        # A card with too little memory is passed over in every back end.
        key = attrgetter("identity" if isinstance(error, DeviceMemoryError) else "name")
        failed = key(self._info)
        self._fallbacks = (pair for pair in self._fallbacks if key(pair[1]) != failed)
        if not (pair := next(self._fallbacks, None)):
            raise error
        _warn_of_fallback((self.variant, self._info), pair, str(error))
        self._open(*pair)

    def _run(self, problem: Problem, progress: Callable[[float, float], None] | None) -> Answer:
        arguments = {"variant": self.variant, "device": self.device, "options": self.options}
        recipient = Recipient(self.device, self._library, self.variant.writes)
        feed = (LibraryFeed if self._library else Feed)(recipient, problem.on_host())
        if not self._is_set_up:
            self._state = self._hooks.setup(**arguments, problem=feed.for_setup())
            self.device.end_setup()
            self.device.keep_spare_memory()
            self._is_set_up = True
        self.device.on_progress = progress
        self.device.begin_sample()
        given = feed.prepare(None)
        written = {name: given.arrays[name] for name in feed.written}

        def compute() -> Any:
            result = self._hooks.run_kernel(**arguments, problem=given, state=self._state)
            return with_written(result, written, None) if written else result

        answer: Answer = feed.answer(feed.run(compute))
        return answer


def _ranked_pairs(plugin: Plugin, variant: str | None, device: str | None) -> Iterator[_Pair]:
    """The pairs that can run, fastest first. If there are none, that is an `InputError`."""
    variants = [plugin.variant(variant)] if variant else list(plugin.variants)
    # Probing in a subprocess takes most of a second. This process would load the driver anyway.
    first = next((candidate for candidate in variants if candidate.backend != "cpu"), variants[0])
    if first.backend == "cuda" and not first.arrays and first.name != REFERENCE:
        here = (info for info in cuda_devices_here() if device in (None, info.name))
        if info := next(filter(first.runs_on, here), None):
            yield first, info
    backends = [backend for candidate in variants for backend in candidate.backends]
    if device:
        backends = ["cuda", "opencl"]
    has_libraries = any(candidate.arrays for candidate in variants)
    inventory = find_devices(backends, for_libraries=has_libraries)
    pairs = [
        (candidate, info)
        for candidate in variants
        for backend in candidate.backends
        for info in ([inventory.named(device)] if device else inventory.preferred(backend))
        if backend == info.backend
    ]
    # Prefer a GPU, then native CPU code, then OpenCL on a CPU. Ties go to the first declared.
    pairs.sort(
        key=lambda pair: (pair[0].name == REFERENCE, not pair[1].is_gpu, pair[1].backend != "cpu")
    )
    usable = [(candidate, info) for candidate, info in pairs if candidate.runs_on(info)]
    obstacle = pairs[0][1].obstacle if pairs and pairs[0] not in usable else ""
    if not usable and device:
        cause = f": {obstacle}" if obstacle else ""
        raise InputError(f"{variant or plugin.name} does not run on {device}{cause}")
    if not usable:
        raise InputError(f"{variant} has no device: {variants[0].why_no_device(inventory)}")
    if obstacle:
        _warn_of_fallback(pairs[0], usable[0], obstacle)
    yield from usable


def _warn_of_fallback(failed: _Pair, used: _Pair, cause: str) -> None:
    old, new = (f"{variant.name} on {info.label}" for variant, info in (failed, used))
    warnings.warn(f"using {new}, as {old} cannot run: {cause}", InputWarning, stacklevel=1)
