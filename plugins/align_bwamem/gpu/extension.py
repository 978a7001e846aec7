"""The rounds of chain extension, which `kernels/extension.h` explains."""

from typing import NamedTuple

import numpy as np

from align_bwamem.gpu import program
from align_bwamem.gpu.launcher import Launcher
from align_bwamem.gpu.program import CLASSES, GROW_BLOCK, ROUND, WARP
from align_bwamem.gpu.resident import Argument
from align_bwamem.problem import EXTEND
from hetbench import Answer, Array, Buffer

LONG_COLUMNS_BYTES = 1 << 30  # at most, for all threads that grow long sides
COLUMN_BYTES = 8

_SIDES = np.stack(np.divmod(np.arange(CLASSES**2), CLASSES))
# How many threads of a block have room in each bin: whole warps, so that banks never conflict.
_ROOM = program.GROW_WORDS // (program.CLASS_COLUMNS * np.maximum(_SIDES.max(axis=0), 1))
_THREADS_A_BLOCK = np.append(np.minimum(_ROOM // WARP * WARP, GROW_BLOCK), GROW_BLOCK)
# The long bin comes first, and then the largest matrices, so that they do not finish last.
_BIN_ORDER = np.append(CLASSES**2, np.argsort(-(_SIDES**2).sum(axis=0), kind="stable"))


class Chained(NamedTuple):
    """A batch on the device after the filter."""

    reads: int
    chains: int
    seeds: int
    longest_read: int
    states: Buffer
    before: Buffer  # the prefix sum of the tallies
    lists: tuple[Buffer, Buffer, Buffer]  # the seed bounds, the seeds and the ranked chains


class Extension:
    def __init__(self, launcher: Launcher, chained: Chained, *settings: Argument) -> None:
        """`settings` are the kernels' EXTENSION_PARAMETERS up to the band."""
        self._launcher, self._device, self._chained = launcher, launcher.device, chained
        sizes = launcher.resident.sizes
        self._survivors = launcher.records(chained.chains, sizes.survivor)
        self._sprouts = launcher.records(chained.seeds, sizes.sprout)
        self._requests = launcher.records(chained.seeds, sizes.request)
        self._common = (*settings, self._survivors, self._sprouts)
        self._long_columns = self._device.empty((0, 0), np.uint64)

    def run(self) -> Answer:
        launcher, chained = self._launcher, self._chained
        laid_out = (chained.before, *chained.lists, self._device.zeros(1, np.uint32))
        launcher.launch("lay_out_chains", chained.chains, *self._common, *laid_out)
        counts, picks = self._pick_and_grow()
        wide = self._device.empty(chained.chains + 1, np.uint64)
        launcher.launch("widen_counts", chained.chains + 1, np.uint32(chained.chains), counts, wide)
        regions_before, regions = launcher.place(wide)
        places = (np.uint32(chained.reads), chained.states, chained.before, regions_before)
        sources = (*places, self._survivors, self._sprouts, picks)
        threads = max(chained.reads, chained.chains)
        return launcher.emit("emit_regions", threads, EXTEND, (chained.reads, regions), *sources)

    def _pick_and_grow(self) -> tuple[Buffer, ...]:
        """Each chain's number of picks, and the picks, once a round has changed none."""
        device, chained = self._device, self._chained
        old, new = (
            (device.empty(chained.chains, np.uint32), device.empty(chained.seeds, np.uint32))
            for _ in range(2)
        )
        changed = [device.zeros(chained.reads, np.uint32) for _ in range(3)]
        is_first = True
        while True:
            counters = device.zeros(1, ROUND)
            self._launcher.launch(
                "pick_seeds",
                chained.chains,
                *(*self._common, chained.before, np.uint32(is_first)),
                *(*changed, *old, *new, self._requests, counters),
            )
            outcome = device.download(counters)[0]
            if not outcome["changes"]:
                return new
            if outcome["requests"]:
                self._grow(outcome["requests_in_bin"].astype(np.int64))
            old, new, changed, is_first = new, old, [*changed[1:], changed[0]], False

    def _grow(self, requests_in_bin: Array) -> None:
        launcher, count = self._launcher, np.uint32(requests_in_bin.sum())
        threads = (-(-requests_in_bin // _THREADS_A_BLOCK) * GROW_BLOCK)[_BIN_ORDER]
        bins = np.empty((len(threads), 2), np.uint32)
        bins[_BIN_ORDER, 0], bins[:, 1] = threads.cumsum() - threads, _THREADS_A_BLOCK
        launcher.check(int(threads.sum()), launcher.resident.sizes.request)
        work = self._device.zeros((int(threads.sum()), 4), np.uint32)
        launcher.launch(
            "place_requests", count, self._requests, count, self._device.upload(bins), work
        )
        short = (*self._common, work, np.uint32(threads[0]))
        launcher.launch("grow_short", threads[1:].sum(), *short, block=GROW_BLOCK)
        if long_count := int(requests_in_bin[-1]):
            columns = self._columns_for(long_count)
            sizes = map(np.uint32, (long_count, *columns.shape))
            launcher.launch(
                "grow_long", columns.shape[0], *self._common, work, *sizes, columns, block=WARP
            )

    def _columns_for(self, sides: int) -> Buffer:
        """A row for each thread. It is kept from round to round, unless far too small."""
        room = self._chained.longest_read + 1
        most_bytes = min(LONG_COLUMNS_BYTES, self._launcher.resident.batch_bytes)
        threads = min(sides, max(most_bytes // (room * COLUMN_BYTES), 1))
        if threads > 2 * self._long_columns.shape[0]:
            self._long_columns = self._device.empty((threads, room), np.uint64)
        return self._long_columns
