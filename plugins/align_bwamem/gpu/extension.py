"""Launches the rounds of seed extension, which `kernels/extension.h` explains."""

from typing import NamedTuple

import numpy as np

from align_bwamem.gpu.batch import DeviceBatch
from align_bwamem.gpu.chaining import Chained
from align_bwamem.gpu.program import (
    COLUMNS_PER_CLASS,
    EXTENSION_BLOCK,
    LONG_BIN,
    SHARED_COLUMNS,
    SIZE_CLASSES,
    WARP,
)
from align_bwamem.gpu.seeding import Seeded
from hetbench import Array, Buffer

MAX_LONG_COLUMNS_BYTES = 1 << 30  # for all threads of `extend_long`
COLUMN_BYTES = 8

# The size classes of the left and the right side, for each bin but LONG_BIN.
_CLASSES = np.stack(np.divmod(np.arange(LONG_BIN), SIZE_CLASSES))
# For each bin, the threads per block whose columns fit in shared memory. They are whole warps, so
# that banks never conflict.
_FITTING = SHARED_COLUMNS // (COLUMNS_PER_CLASS * np.maximum(_CLASSES.max(axis=0), 1))
_ACTIVE_THREADS = np.append(np.minimum(_FITTING // WARP * WARP, EXTENSION_BLOCK), EXTENSION_BLOCK)
# The long bin comes first, and then the largest matrices, so that they do not finish last.
_BIN_ORDER = np.append(LONG_BIN, np.argsort(-(_CLASSES**2).sum(axis=0), kind="stable"))


class Selection(NamedTuple):
    """Each kept chain's number of selected seeds, and their indexes among the extensions."""

    counts: Buffer
    selected: Buffer


class Extended(NamedTuple):
    """A batch after extension. The extensions of the selected seeds are its regions."""

    kept_chains: Buffer
    extensions: Buffer
    selection: Selection


def extend_chains(batch: DeviceBatch, seeded: Seeded, chained: Chained) -> Extended:
    structs = ("KeptChain", "SeedExtension", "ExtensionRequest", "ExtensionTask")
    batch.check_room(chained.seed_count, batch.size_of(*structs))
    rounds = _Rounds(batch, chained)
    rounds.prepare(seeded)
    return Extended(rounds.kept_chains, rounds.extensions, rounds.run())


class _Rounds:
    def __init__(self, batch: DeviceBatch, chained: Chained) -> None:
        self.kept_chains = batch.empty(chained.chain_count, "KeptChain")
        self.extensions = batch.empty(chained.seed_count, "SeedExtension")
        self._batch, self._device, self._chained = batch, batch.device, chained
        self._scoring, self._band = batch.options_as("Scoring"), np.int32(batch.options.band)
        self._requests = batch.empty(chained.seed_count, "ExtensionRequest")
        self._long_columns = batch.device.empty((0, 0), np.uint64)

    def prepare(self, seeded: Seeded) -> None:
        batch, chained = self._batch, self._chained
        batch.launch(
            "prepare_extensions",
            chained.chain_count,
            text_length=batch.index.header["text_length"],
            segment_bounds=batch.index.segment_bounds,
            read_bounds=batch.read_bounds,
            read_count=np.uint32(batch.read_count),
            scoring=self._scoring,
            band=self._band,
            kept_bounds=chained.kept_bounds,
            seed_bounds=seeded.seed_bounds,
            seeds=chained.seeds,
            chains=chained.chains,
            extensions_used=self._device.zeros(1, np.uint32),
            kept_chains=self.kept_chains,
            extensions=self.extensions,
        )

    def run(self) -> Selection:
        """Select and extend seeds, until a round changes no selection."""
        batch, device, chained = self._batch, self._device, self._chained
        sizes = (chained.chain_count, chained.seed_count)
        previous, current = (
            Selection(*(device.empty(size, np.uint32) for size in sizes)) for _ in range(2)
        )
        previous_changes, changes, next_changes = (
            device.zeros(batch.read_count, np.uint32) for _ in range(3)
        )
        neighbour_stripes = device.empty(chained.chain_count, np.uint64)
        is_first_round = True
        while True:
            status = device.zeros(1, batch.dtypes["RoundStatus"])
            batch.launch(
                "select_seeds",
                chained.chain_count,
                text=batch.index.text,
                packed_reads=batch.packed_reads,
                read_bounds=batch.read_bounds,
                read_count=np.uint32(batch.read_count),
                scoring=self._scoring,
                band=self._band,
                kept_bounds=chained.kept_bounds,
                kept_chains=self.kept_chains,
                extensions=self.extensions,
                is_first_round=np.uint32(is_first_round),
                neighbour_stripes=neighbour_stripes,
                previous_changes=previous_changes,
                changes=changes,
                next_changes=next_changes,
                previous_counts=previous.counts,
                previous_selected=previous.selected,
                counts=current.counts,
                selected=current.selected,
                requests=self._requests,
                status=status,
            )
            outcome = device.download(status)[0]
            if not outcome["changed_chains"]:
                return current
            if outcome["request_count"]:
                self._extend(outcome["requests_in_bin"].astype(np.int64))
            previous, current, is_first_round = current, previous, False
            previous_changes, changes, next_changes = changes, next_changes, previous_changes

    def _extend(self, requests_in_bin: Array) -> None:
        """Give each bin whole blocks of threads, and extend the requested seeds."""
        batch, request_count = self._batch, int(requests_in_bin.sum())
        threads = (-(-requests_in_bin // _ACTIVE_THREADS) * EXTENSION_BLOCK)[_BIN_ORDER]
        bins = np.empty(len(threads), batch.dtypes["ExtensionBin"])
        bins["first_thread"][_BIN_ORDER] = threads.cumsum() - threads
        bins["active_threads"] = _ACTIVE_THREADS
        batch.check_room(int(threads.sum()), batch.size_of("ExtensionTask"))
        tasks = self._device.zeros(int(threads.sum()), batch.dtypes["ExtensionTask"])
        batch.launch(
            "schedule_extensions",
            request_count,
            requests=self._requests,
            request_count=np.uint32(request_count),
            bins=self._device.upload(bins),
            tasks=tasks,
        )
        batch.launch(
            "extend_short",
            int(threads[1:].sum()),
            EXTENSION_BLOCK,
            text=batch.index.text,
            packed_reads=batch.packed_reads,
            read_bounds=batch.read_bounds,
            scoring=self._scoring,
            band=self._band,
            kept_chains=self.kept_chains,
            tasks=tasks,
            first_task=np.uint32(threads[0]),
            extensions=self.extensions,
        )
        if requests_in_bin[LONG_BIN]:
            self._extend_long(tasks, int(requests_in_bin[LONG_BIN]))

    def _extend_long(self, tasks: Buffer, task_count: int) -> None:
        batch = self._batch
        columns_per_thread = batch.max_length + 1
        max_bytes = min(MAX_LONG_COLUMNS_BYTES, batch.max_bytes)
        wanted_threads = min(task_count, max(max_bytes // (columns_per_thread * COLUMN_BYTES), 1))
        # The columns are kept from round to round, unless they serve far too few threads.
        if wanted_threads > 2 * self._long_columns.shape[0]:
            self._long_columns = self._device.empty((wanted_threads, columns_per_thread), np.uint64)
        threads = self._long_columns.shape[0]
        batch.launch(
            "extend_long",
            threads,
            WARP,
            text=batch.index.text,
            packed_reads=batch.packed_reads,
            read_bounds=batch.read_bounds,
            scoring=self._scoring,
            band=self._band,
            kept_chains=self.kept_chains,
            tasks=tasks,
            task_count=np.uint32(task_count),
            thread_count=np.uint32(threads),
            columns_per_thread=np.uint32(columns_per_thread),
            column_pairs=self._long_columns,
            extensions=self.extensions,
        )
