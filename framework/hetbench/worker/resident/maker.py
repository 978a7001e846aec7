"""Makes a plugin's problems with its array library, and has its reference answer them."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from hetbench.devices.base import Device
from hetbench.devices.cpu.cores import available_memory
from hetbench.devices.cuda import driver
from hetbench.devices.info import DeviceInfo, cpu_info
from hetbench.devices.libraries.arrays import Library, library_of, to_numpy
from hetbench.devices.libraries.opening import open_library
from hetbench.plugin.declarations import PASS, REFERENCE, Plugin
from hetbench.plugin.loading import HookModule
from hetbench.plugin.preparing import prepare_problem
from hetbench.plugin.problem import UPSTREAM, Problem, seed_of_calls
from hetbench.results.failures import ContractError
from hetbench.support.dtypes import is_floating
from hetbench.support.errors import PluginError, UnsupportedError
from hetbench.verification.arrays import dtype_of, size_of
from hetbench.verification.calibration import Calibration
from hetbench.verification.comparisons import Answer
from hetbench.verification.fingerprints import fingerprint
from hetbench.verification.values import altered, count_not_finite
from hetbench.worker.checks.repeatability import calibration_for, refuse_if_random
from hetbench.worker.invocation import Invocation, seed_generators
from hetbench.worker.resident.recipe import Outline, Recipe, shapes_of

# A smaller answer is copied, in case the reference keeps its memory and writes there again.
COPIED_BYTES = 256 << 20


class Maker:
    """`home` is the plugin's library, on the device `info`.

    `heartbeat` follows each of the reference's answers, so that a timeout is for one call, and not
    for a whole calibration.
    """

    def __init__(
        self,
        module: HookModule,
        home: Library,
        info: DeviceInfo,
        threads: int,
        heartbeat: Callable[[], None],
    ) -> None:
        assert isinstance(module.description, Plugin)
        self.home, self._module, self._plugin = home, module, module.description
        self._reference = reference = self._plugin.variant(REFERENCE)
        info = cpu_info() if reference.backend == "cpu" else info
        self._library = open_library(reference.arrays, info.name) if reference.arrays else None
        self._device, self._heartbeat = Device(info, threads), heartbeat
        self._invocation = Invocation(self._plugin, reference, self._library)

    def make(self, recipe: Recipe) -> Problem:
        home, workload = self.home, recipe.workload
        seed_generators(workload.seed, home)
        with home.as_default():
            problem = prepare_problem(self._module, workload)
        arrays = {name: home.adopt(array) for name, array in problem.arrays.items()}
        problem = problem.with_arrays(arrays)  # which follows the changes below
        if self._plugin.gradients and workload.params[PASS] == "backward":
            arrays |= self._upstream_gradients(problem, seed_of_calls(workload) + 1)
        if recipe.shapes not in (None, shapes := shapes_of(arrays)):
            names = {name for name, _ in shapes.items() ^ recipe.shapes.items()}
            raise ContractError(
                f"its process made {min(names)!r} with another shape or type than the first did"
            )
        if variation := recipe.variation:
            if not (varied := variation.applied(arrays, self._plugin.domain_of(variation.name))):
                raise UnsupportedError(f"{variation.name} cannot have such values")
            arrays |= varied
        for name in arrays if recipe.is_altered else ():
            arrays[name] = altered(arrays[name])
        return problem

    def answer(self, problem: Problem) -> Answer:
        """The reference's answer, in the home's arrays. The problem's own are not written."""
        library, hooks = self._library, self._module.hooks
        written = problem.named(self._reference.writes)
        arrays = {k: self._for_reference(a, k in written) for k, a in problem.arrays.items()}
        given = problem.with_arrays(arrays)
        arguments = {
            "variant": self._reference,
            "device": self._device,
            "options": MappingProxyType({}),
        }
        with library.in_full_precision() if library else contextlib.nullcontext():
            state = hooks.setup(problem=given, **arguments)
            result = self._invocation.begin(
                lambda own: hooks.run_kernel(problem=own, state=state, **arguments), given, None
            )()
        self._device.reset()
        self._heartbeat()
        if not isinstance(result, Mapping) or not result:
            raise ContractError(
                f"run_kernel returned {type(result).__name__}, not a dict of arrays"
            )
        return {name: self._owned(name, value, problem) for name, value in result.items()}

    def calibrate(self, problem: Problem, expected: Answer) -> Calibration:
        def reference(arrays: Answer) -> Answer:
            return self.answer(problem.with_arrays(arrays))

        found = calibration_for(self._plugin, reference, problem.arrays, expected)
        self.home.release_memory()
        return found

    def outline(self, recipe: Recipe, *, describes: bool, answers: bool) -> Outline:
        """With `describes`, it has the summary and the work. With `answers`, the reference runs."""
        start = time.perf_counter()
        module, problem = self._module, self.make(recipe)
        parts = fingerprints_of(problem)
        outline = Outline.of(problem, parts, time.perf_counter() - start)
        answer = self.answer(problem) if answers else None
        if answer:
            outline = outline._replace(not_finite=count_not_finite(answer))
            is_intact = parts == fingerprints_of(problem)  # if not, the gate names that fault
            if is_intact and self._plugin.random != "statistics" and not recipe.variation:
                refuse_if_random(answer, self.answer(problem))
        for hook, field in (("summarize", "summary"), ("work", "work")) if describes else ():
            if module.takes(hook, "answer"):
                try:
                    answer = answer or self.answer(problem)
                except Exception:  # which the reference's own row reports
                    continue
            found = module.call(hook, problem=problem, answer=answer)
            outline = outline._replace(**{field: found})
        return outline

    def free_bytes(self) -> int:
        return available_memory() if self.home.gpu is None else driver.free_bytes()

    def _upstream_gradients(self, problem: Problem, seed: int) -> dict[str, Any]:
        """One for each floating-point output, in the inputs' type, which every variant can take."""
        types = {
            name: dtype_of(problem.arrays[name]) for name in problem.named(self._plugin.gradients)
        }
        if fixed := [name for name, dtype in types.items() if not is_floating(dtype)]:
            raise PluginError(
                f"{fixed[0]} is among the gradients, but has the type {types[fixed[0]]}"
            )
        narrowest = min(types.values(), key=lambda dtype: dtype.itemsize)
        upstream = {}
        for number, (name, (shape, dtype)) in enumerate(shapes_of(self.answer(problem)).items()):
            if is_floating(dtype) and name not in problem.arrays:
                own = dtype if dtype.kind == "c" or narrowest.kind == "c" else narrowest
                upstream[UPSTREAM + name] = self.home.normal(shape, own, seed + number)
        if not upstream:
            raise PluginError("the reference returns no floating-point array to differentiate")
        return upstream

    def _for_reference(self, array: Any, is_written: bool) -> Any:
        library = self._library
        if library is self.home:
            return library.copy(array) if is_written else library.adopt(array)
        if library:
            return library.from_host(to_numpy(array))
        view = np.array(to_numpy(array)) if is_written else to_numpy(array).view()
        view.flags.writeable = is_written
        return view

    def _owned(self, name: str, value: Any, problem: Problem) -> Any:
        """One of the reference's outputs, in memory that nothing else writes."""
        home = self.home
        if not (library_of(value) or isinstance(value, np.ndarray | int | float | complex | None)):
            raise ContractError(f"run_kernel returned {name!r} as {type(value).__name__}")
        array = home.adopt(np.empty(0, bool) if value is None else value)
        view = home.locate(array).view
        inputs = (home.locate(own).view for own in problem.arrays.values())
        if view.nbytes < COPIED_BYTES or any(np.may_share_memory(view, own) for own in inputs):
            return home.copy(array)
        return array


def fingerprints_of(problem: Problem) -> dict[str, str]:
    """`Problem.part_digests`, computed where the arrays lie."""
    return problem.part_digests(lambda array: f"{fingerprint(array):x}")


def bytes_of(arrays: Iterable[Any]) -> int:
    return sum(size_of(array) * dtype_of(array).itemsize for array in arrays)
