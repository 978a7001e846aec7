"""Prepares a workload of a plugin with `arrays`, in a worker that has the device open."""

from pathlib import Path

from hetbench.devices.info import DeviceInfo, cpu_info
from hetbench.plugin.declarations import REFERENCE, Workload
from hetbench.plugin.registry import Code, LoadedPlugin
from hetbench.results.failures import Failure, Kind
from hetbench.session.inputs import Inputs
from hetbench.session.prepared import PreparedWorkload
from hetbench.session.resident.inputs import Recipes
from hetbench.session.workers.pool import Pool
from hetbench.support.errors import HetbenchError, InputError, PluginError
from hetbench.worker.commands import Open, Prepare
from hetbench.worker.resident.recipe import Outline, Recipe

REFUSALS = (Kind.REFUSED_INPUT, Kind.UNSUPPORTED, Kind.MISSING_LIBRARY, Kind.OUT_OF_MEMORY)
ROOM = 16  # times the inputs' size: on such a GPU, the context of a spare worker takes nothing away


class MadeWorkload(PreparedWorkload):
    """`home` is the device on which the inputs are made, unless a variant has another GPU."""

    def __init__(
        self,
        pool: Pool,
        home: DeviceInfo,
        plugin: LoadedPlugin,
        workload: Workload,
        folder: Path,
        *,
        count: int,
        threads: int,
    ) -> None:
        self._pool, self._home = pool, home
        super().__init__(plugin, workload, folder, count=count, threads=threads, uses_cache=False)
        self.inputs.leaves_room = home.is_gpu and ROOM * self.outline.nbytes < home.memory_bytes
        self._describe(self.outline.summary, self.outline.work)

    def _new_inputs(self, folder: Path, reference: Code, threads: int) -> Inputs:
        device = cpu_info() if self.plugin.variant(REFERENCE).backend == "cpu" else self._home
        return Recipes(folder, {}, Open(reference, device, threads, home=self._home))

    def _prepare(self, workload: Workload, folder: Path) -> Outline:
        Recipe(workload).save(folder)
        command = Prepare(folder, describes=folder == self.inputs.folder)
        try:
            outline = self._pool.prepare(self.inputs.reference, command)
        except Failure as failure:
            raise _as_error(failure, workload, self._home.name) from None
        Recipe(workload, outline.shapes).save(folder)
        return outline


def _as_error(failure: Failure, workload: Workload, home: str) -> HetbenchError:
    if failure.kind in REFUSALS:
        return InputError(f"workload {workload.name}: {failure}")
    kind = PluginError if failure.kind.is_final else HetbenchError
    return kind(f"the inputs of workload {workload.name} cannot be made on {home}: {failure}")
