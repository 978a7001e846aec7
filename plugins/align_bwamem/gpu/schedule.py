"""Launches the kernels of `kernels/schedule.h`, which give each read its threads."""

from typing import NamedTuple

import numpy as np

from align_bwamem.gpu import program
from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.program import READ_BINS, Argument, Kernels
from hetbench import Buffer


class Thresholds(NamedTuple):
    """The work from which a read is binned, and from which it has a team. Both are powers of 2."""

    binned: int
    team: int


class Schedule(NamedTuple):
    reads: Buffer  # for each thread
    team_count: int

    def launch(self, kernels: Kernels, name: str, /, **arguments: Argument) -> None:
        kernels.launch(
            name,
            self.reads.shape[0],
            program.TEAM_BLOCK,
            schedule=self.reads,
            team_count=np.uint32(self.team_count),
            **arguments,
        )


def schedule_reads(batch: DeviceBatch, work: Buffer, thresholds: Thresholds) -> Schedule:
    """Give each bin its threads, the heaviest bin first, and each read threads of its bin."""
    device, block = batch.device, program.TEAM_BLOCK
    binned = batch.empty(batch.read_count, "BinnedRead")
    counts = device.zeros(READ_BINS, np.uint32)
    batch.launch(
        "bin_reads",
        batch.read_count,
        work=work,
        read_count=np.uint32(batch.read_count),
        min_binned_work=np.uint32(thresholds.binned),
        reads_in_bin=counts,
        binned=binned,
    )
    reads_in_bin = np.append(batch.read_count, device.download(counts)[1:]).astype(np.int64)
    is_team = (np.arange(READ_BINS) >= thresholds.team.bit_length()) & program.has_teams(device)
    bins = np.empty(READ_BINS, batch.dtypes["ReadBin"])
    bins["spacing"] = np.where(is_team, block, 1)
    threads = reads_in_bin * bins["spacing"]
    bins["first_thread"] = threads.sum() - threads.cumsum()
    length = -(-int(threads.sum()) // block) * block
    batch.check_room(length, np.dtype(np.uint32).itemsize)
    schedule = device.zeros(length, np.uint32)
    batch.launch(
        "schedule_reads",
        batch.read_count,
        binned=binned,
        read_count=np.uint32(batch.read_count),
        bins=device.upload(bins),
        schedule=schedule,
    )
    return Schedule(schedule, int(reads_in_bin[is_team].sum()))
