"""One batch of reads on its way through the kernels. `kernels/batch.h` has its arrays."""

from collections.abc import Sequence

import numpy as np

from align_bwamem import answer, options
from align_bwamem.gpu import program
from align_bwamem.gpu.program import BINS, BLOCK, SCAN_CHUNK, STATUS
from align_bwamem.gpu.resident import Argument, Resident
from align_bwamem.long_reads import least_seed_scores
from align_bwamem.problem import CHAIN, MATCH
from hetbench import Accelerator, Answer, Array, Buffer, DeviceError, Problem

MOST_ELEMENTS = 2**31 - 1  # of any array, which the kernels index with 32 bits
SPARE_SHARE = 0.25  # room for matches beyond each read's own
# From a bin up, the threads from one of its reads to the next: 32 gives each a warp to itself.
SPACINGS = {0: 1, 8: 4, 9: 8, 10: 32}


class TooLargeError(DeviceError):
    """A batch needs more memory than it may have."""


class Batch:
    """The tuned mapping. A subclass may launch seeding and chaining its own way."""

    def __init__(
        self, resident: Resident, device: Accelerator, problem: Problem, bounds: Array
    ) -> None:
        self.resident, self.device = resident, device
        self.options = options.from_params(problem.params)
        self.reads = np.uint32(len(bounds) - 1)
        self._stage = problem.params["stage"]
        self._bases = problem.arrays["bases"][bounds[0] : bounds[-1]]
        self.host_bounds = bounds

    def run(self) -> Answer:
        self._seed()
        count, sizes = self._seed_count, self.resident.sizes
        node_share = sizes.node // program.KEYS_A_NODE
        self._check(count, sizes.seed + sizes.ranked + sizes.span + node_share)
        self.seeds = self._records(count, sizes.seed)
        return self._match_lists() if self._stage == MATCH else self._chains()

    def launch(self, name: str, threads: int | np.uint32, *arguments: Argument) -> None:
        program = self.resident.program
        self.device.launch(program, name, *arguments, threads=int(threads), block=BLOCK)

    def launch_seeding(self, *arguments: Argument) -> None:
        kernels, threads = self.resident.program, int(self.reads)
        self.device.launch(kernels, "seed", *arguments, threads=threads, block=program.SEED_BLOCK)

    def launch_chaining(self, nodes: Buffer, filtering: Sequence[Argument]) -> None:
        """`filtering` is the filter kernel's arguments from its options on."""
        self.launch("locate", self._seed_count, *self.locating, self.seeds)
        work = self._schedule()
        scheduled = (work, np.uint32(work.shape[0]), self.seed_bounds)
        band = np.uint32(self.options.band)
        chaining = (band, self.seeds, nodes, self._ranked, self.states)
        self.launch("chain", work.shape[0], *scheduled, *chaining)
        self.launch("filter", work.shape[0], *scheduled, self.states, *filtering)

    @property
    def locating(self) -> tuple[Argument, ...]:
        """What a kernel needs to turn matches into seeds."""
        found = (self._matches, self.states, self.seed_bounds, self.reads)
        return (*self.resident.index, *found, np.uint32(self.options.most_located))

    def _seed(self) -> None:
        device, sizes, size = self.device, self.resident.sizes, len(self._bases)
        own_room = program.MATCHES_A_READ * int(self.reads) + size // program.BASES_A_MATCH
        capacity = own_room + int(SPARE_SHARE * own_room) + 1
        self._check(size, 2)
        self._check(capacity, sizes.match)
        entries = device.empty((size // 32 + 3, 4), np.uint32)
        packing = (device.upload(self._bases), np.uint32(size), np.uint32(entries.shape[0]))
        self.launch("pack_reads", entries.shape[0], *packing, entries)
        bounds = device.upload((self.host_bounds - self.host_bounds[0]).astype(np.uint32))
        self._packed_reads = (*self.resident.index, entries, bounds, self.reads)
        self.states = self._records(int(self.reads), sizes.read_state)
        counts = device.empty(int(self.reads), np.uint64)
        settings = [np.uint32(setting) for setting in self.options[:5]]
        blank = np.zeros(1, STATUS)
        blank["spare_used"] = own_room
        while True:
            self._matches, status = self._records(capacity, sizes.match), device.upload(blank)
            outputs = (np.uint32(capacity), self._matches, status, self.states, counts)
            self.launch_seeding(*self._packed_reads, *settings, *outputs)
            self.seed_bounds = self._prefix_sums(counts, total=status)
            self._status = device.download(status)[0]
            if not self._status["is_exhausted"]:
                break
            capacity *= 4
            self._check(capacity, sizes.match)
        self._seed_count = int(self._status["seeds"])

    def _schedule(self) -> Buffer:
        bins, threads = np.zeros((BINS, 2), np.uint32), 0
        for number in reversed(range(BINS)):
            spacing = max(SPACINGS[first] for first in SPACINGS if first <= number)
            bins[number] = threads, spacing if self.device.info.is_gpu else 1
            reads = self._status["reads_in_bin"][number] if number else self.reads
            threads += int(reads) * int(bins[number, 1])
        work = self.device.zeros(threads, np.uint32)
        self.launch("schedule", self.reads, self.states, self.reads, self.device.upload(bins), work)
        return work

    def _chains(self) -> Answer:
        count, sizes, settings = self._seed_count, self.resident.sizes, self.options
        scores = least_seed_scores(settings, self.host_bounds)
        least_scores = self.device.upload(np.empty(0, np.uint32) if scores is None else scores)
        self._ranked, spans = self._records(count, sizes.ranked), self._records(count, sizes.span)
        nodes = self._records(count // program.KEYS_A_NODE + int(self.reads), sizes.node)
        tallies = self.device.empty(int(self.reads), np.uint64)
        filtering: tuple[Argument, ...] = (
            np.uint32(settings.shortest_seed),
            np.uint32(settings.least_weight),
            settings.drop_ratio,
            np.uint32(scores is not None),
            least_scores,
        )
        self.launch_chaining(nodes, (*filtering, self.seeds, self._ranked, spans, tallies))
        if scores is not None:
            scoring = (self.seed_bounds, least_scores, self.seeds, tallies)
            self.launch("score_seeds", count, *self._packed_reads, *scoring)
        before, total = self._place(tallies)
        return self._emit("emit_chains", CHAIN, divmod(total, 1 << 32), before, self._ranked)

    def _match_lists(self) -> Answer:
        self.launch("locate", self._seed_count, *self.locating, self.seeds)
        counts = self.device.empty(int(self.reads), np.uint64)
        self.launch("count_matches", self.reads, self.reads, self.states, counts)
        before, total = self._place(counts)
        sources = (self._matches, np.uint32(self.options.most_located))
        return self._emit("emit_matches", MATCH, (total, self._seed_count), before, *sources)

    def _emit(
        self, kernel: str, stage: str, totals: tuple[int, int], before: Buffer, *sources: Argument
    ) -> Answer:
        """`totals` are the sizes of the answer's levels below that of the reads."""
        outputs = {
            name: self.device.empty(size, dtype)
            for level, size in zip(answer.LEVELS[stage], (int(self.reads), *totals), strict=True)
            for name, dtype in level.arrays.items()
        }
        places = (self.reads, self.states, self.seed_bounds, before, self.seeds)
        self.launch(kernel, self.reads, *places, *sources, *outputs.values())
        return {name: self.device.download(buffer) for name, buffer in outputs.items()}

    def _place(self, counts: Buffer) -> tuple[Buffer, int]:
        total = self.device.empty(1, np.uint64)
        return self._prefix_sums(counts, total), int(self.device.download(total)[0])

    def _prefix_sums(self, numbers: Buffer, total: Buffer) -> Buffer:
        count = numbers.shape[0]
        chunks, before = -(-count // SCAN_CHUNK), numbers
        if chunks > 1:
            before = self.device.empty(chunks, np.uint64)
            self.launch("sum_chunks", chunks, numbers, np.uint32(count), before)
            before = self._prefix_sums(before, total)
        sums = self.device.empty(count + 1, np.uint64)
        self.launch("scan_chunks", chunks, numbers, np.uint32(count), before, sums, total)
        return sums

    def _records(self, count: int, size: int) -> Buffer:
        return self.device.empty((count, size), np.uint8)

    def _check(self, count: int, size: int) -> None:
        if count > MOST_ELEMENTS or count * size > self.resident.batch_bytes:
            raise TooLargeError(
                f"one read needs {count * size:,} bytes on {self.device.info.name}, where a batch "
                f"may have {self.resident.batch_bytes:,}; lower -c, or use --variant cpu"
            )


def align(batch: type[Batch], resident: Resident, problem: Problem, device: Accelerator) -> Answer:
    """All reads as one batch if that fits, and else in halves, down to single reads."""
    bounds, stage = problem.arrays["bounds"], problem.params["stage"]

    if len(bounds) == 1:
        return answer.join(stage, [])
    parts, pending = [], [bounds]
    while pending:
        part = pending.pop()
        try:
            if part is bounds:
                return batch(resident, device, problem, part).run()
            with device.temporary():
                parts.append(batch(resident, device, problem, part).run())
        except TooLargeError:
            if len(part) == 2:
                raise
            pending += [part[len(part) // 2 :], part[: len(part) // 2 + 1]]
    return answer.join(stage, parts)
