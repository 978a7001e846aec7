"""Sends a prepared workload to a worker, and fetches the reference's answers from there.

The client prepares the workload, so an index is built there alone. The arrays go to each worker
once, through the scheduler, and stay while the next workload uses them too. The reference's answer
comes from the client's cache, or one worker computes it for all. Workers keep these files under
Dask's `--local-directory`, and remove them when the run or its client ends.
"""

from dataclasses import replace
from pathlib import Path

from hetbench.cluster.hosts import RemoteSlot
from hetbench.cluster.member import Member
from hetbench.cluster.store import PIECE_BYTES, file_digest
from hetbench.devices.info import cpu_info
from hetbench.plugin.sources import code_files
from hetbench.session.inputs import Inputs
from hetbench.session.session import Task
from hetbench.worker.commands import ANSWER, Open


class StagedTask:
    def __init__(self, task: Task) -> None:
        self.task, self.inputs = task, task.prepared.inputs
        self._digests: dict[Path, str] = {}  # by the path from the problem's folder

    def send(self, cpu: RemoteSlot) -> Inputs:
        """Send the files that the slot's worker lacks, and return the inputs as it has them."""
        inputs, member, store = self.inputs, cpu.member, cpu.member.store
        for folder in (inputs.folder, *inputs.others.values()):
            for file in filter(Path.is_file, folder.iterdir()):
                name = file.relative_to(inputs.folder)
                if name not in self._digests and (file.name != ANSWER or folder in inputs.answered):
                    self._digests[name] = file_digest(file)
        files = {digest: inputs.folder / name for name, digest in self._digests.items()}
        for digest in member.call(store.make_room, list(files)):
            size = files[digest].stat().st_size
            with files[digest].open("rb") as stream:
                for offset in range(0, size, PIECE_BYTES):
                    member.call(store.receive, digest, offset, stream.read(PIECE_BYTES), size)
        member.call(store.link_problem, self._digests)

        def moved(folder: Path) -> Path:
            return store.problem_folder / folder.relative_to(inputs.folder)

        # If the workers make the inputs, each variant's process has the reference answer.
        answered = {inputs.folder} if inputs.reference.home else inputs.answered
        return replace(
            inputs,
            folder=store.problem_folder,
            others={seed: moved(folder) for seed, folder in inputs.others.items()},
            reference=on_worker(replace(inputs.reference, threads=cpu.threads), cpu),
            on_answer=None,
            answered=set(map(moved, answered)),
        )

    def fetch_answer(self, member: Member, folder: Path, files: set[Path]) -> None:
        """`folder` and `files` are the worker's. The plugin may lie elsewhere on the client."""
        name = folder.relative_to(member.store.problem_folder)
        if (local := self.inputs.folder / name) not in self.inputs.answered:
            with (local / ANSWER).open("wb") as stream:
                while piece := member.call(member.store.read, name / ANSWER, stream.tell()):
                    stream.write(piece)
            plugin_files = code_files(self.task.prepared.plugin.owner.file).values()
            self.inputs.note_answer(local, {*files, *plugin_files})


def on_worker(opening: Open, slot: RemoteSlot) -> Open:
    """The same command, with the worker's own paths and its own name for the device."""
    code, sources = opening.code, slot.member.sources
    plugin, provider = sources[code.plugin_origin], sources[code.variant_origin]
    code = code._replace(
        plugin_origin=plugin.origin, variant_origin=provider.origin, variant_file=provider.file
    )
    device = slot.worker_device
    home = opening.home and (device if device.backend == "cuda" else cpu_info())
    return replace(opening, code=code, device=device, home=home)
