"""One batch of reads on its way through the kernels. `kernels/batch.h` has its arrays."""

from collections.abc import Callable, Sequence

import numpy as np

from align_bwamem import answer, options
from align_bwamem.gpu import program
from align_bwamem.gpu.extension import Chained, Extension
from align_bwamem.gpu.launcher import Launcher, TooLargeError
from align_bwamem.gpu.program import BINS, STATUS
from align_bwamem.gpu.resident import Argument, Resident
from align_bwamem.options import min_seed_scores
from align_bwamem.problem import CHAIN, EXTEND, SMEMS
from hetbench import Accelerator, Answer, Array, Buffer, Problem

SPARE_SHARE = 0.25  # room for matches beyond each read's own
# From a bin up, the threads from one of its reads to the next: 32 gives each a warp to itself.
SPACINGS = {0: 1, 8: 4, 9: 8, 10: 32}


class Batch(Launcher):
    """The tuned mapping. A subclass may launch seeding and chaining its own way."""

    def __init__(
        self, resident: Resident, block: int, device: Accelerator, problem: Problem, bounds: Array
    ) -> None:
        super().__init__(resident, device)
        self.block = block  # of the seeding kernel
        self.options = options.from_params(problem.params)
        self.reads = np.uint32(len(bounds) - 1)
        self._stage = problem.params["stage"]
        self._bases = problem.arrays["bases"][bounds[0] : bounds[-1]]
        self.host_bounds = bounds

    def run(self) -> Answer:
        self._seed()
        count, sizes = self._seed_count, self.resident.sizes
        node_share = sizes.node // program.KEYS_A_NODE
        self.check(count, sizes.seed + sizes.ranked + sizes.span + node_share)
        self.seeds = self.records(count, sizes.seed)
        return self._match_lists() if self._stage == SMEMS else self._chains()

    def launch_seeding(self, *arguments: Argument) -> None:
        self.launch("seed", self.reads, *arguments, block=self.block)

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
        return (*self.resident.index, *found, np.uint32(self.options.max_occurrences))

    def _seed(self) -> None:
        device, sizes, size = self.device, self.resident.sizes, len(self._bases)
        own_room = program.MATCHES_A_READ * int(self.reads) + size // program.BASES_A_MATCH
        capacity = own_room + int(SPARE_SHARE * own_room) + 1
        self.check(size, 2)
        self.check(capacity, sizes.match)
        entries = device.empty((size // 32 + 3, 4), np.uint32)
        packing = (device.upload(self._bases), np.uint32(size), np.uint32(entries.shape[0]))
        self.launch("pack_reads", entries.shape[0], *packing, entries)
        bounds = device.upload((self.host_bounds - self.host_bounds[0]).astype(np.uint32))
        self._packed_reads = (*self.resident.index, entries, bounds, self.reads)
        self.states = self.records(int(self.reads), sizes.read_state)
        counts = device.empty(int(self.reads), np.uint64)
        settings = [np.uint32(setting) for setting in self.options[:5]]
        blank = np.zeros(1, STATUS)
        blank["spare_used"] = own_room
        while True:
            self._matches, status = self.records(capacity, sizes.match), device.upload(blank)
            outputs = (np.uint32(capacity), self._matches, status, self.states, counts)
            self.launch_seeding(*self._packed_reads, *settings, *outputs)
            self.seed_bounds = self.prefix_sums(counts, total=status)
            self._status = device.download(status)[0]
            if not self._status["is_exhausted"]:
                break
            capacity *= 4
            self.check(capacity, sizes.match)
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
        scores = min_seed_scores(settings, self.host_bounds)
        least_scores = self.device.upload(np.empty(0, np.uint32) if scores is None else scores)
        self._ranked, spans = self.records(count, sizes.ranked), self.records(count, sizes.span)
        nodes = self.records(count // program.KEYS_A_NODE + int(self.reads), sizes.node)
        tallies = self.device.empty(int(self.reads), np.uint64)
        filtering: tuple[Argument, ...] = (
            np.uint32(settings.min_seed_length),
            np.uint32(settings.min_chain_weight),
            settings.drop_ratio,
            np.uint32(scores is not None),
            least_scores,
        )
        self.launch_chaining(nodes, (*filtering, self.seeds, self._ranked, spans, tallies))
        scoring = (*self._packed_reads, *map(np.int32, settings.scoring))
        if scores is not None:
            scored = (self.seed_bounds, least_scores, self.seeds, tallies)
            self.launch("score_seeds", count, *scoring, *scored)
        before, total = self.place(tallies)
        chains, seeds = divmod(total, 1 << 32)
        if self._stage != EXTEND:
            return self._emit("emit_chains", CHAIN, (chains, seeds), before, self._ranked)
        self.check(seeds, sizes.survivor + sizes.sprout + 2 * sizes.request)
        longest = int(np.diff(self.host_bounds).max())
        lists = (self.seed_bounds, self.seeds, self._ranked)
        chained = Chained(int(self.reads), chains, seeds, longest, self.states, before, lists)
        return Extension(self, chained, *scoring, np.int32(settings.band)).run()

    def _match_lists(self) -> Answer:
        self.launch("locate", self._seed_count, *self.locating, self.seeds)
        counts = self.device.empty(int(self.reads), np.uint64)
        self.launch("count_matches", self.reads, self.reads, self.states, counts)
        before, total = self.place(counts)
        sources = (self._matches, np.uint32(self.options.max_occurrences))
        return self._emit("emit_matches", SMEMS, (total, self._seed_count), before, *sources)

    def _emit(
        self, kernel: str, stage: str, totals: tuple[int, int], before: Buffer, *sources: Argument
    ) -> Answer:
        """`totals` are the sizes of the answer's levels below that of the reads."""
        reads, places = int(self.reads), (self.states, self.seed_bounds, before, self.seeds)
        return self.emit(kernel, reads, stage, (reads, *totals), self.reads, *places, *sources)


def align(
    batch: Callable[[Accelerator, Problem, Array], Batch], problem: Problem, device: Accelerator
) -> Answer:
    """All reads as one batch if that fits, and else in halves, down to single reads."""
    bounds, stage = problem.arrays["bounds"], problem.params["stage"]

    if len(bounds) == 1:
        return answer.concatenate(stage, [])
    parts, pending = [], [bounds]
    while pending:
        part = pending.pop()
        try:
            if part is bounds:
                return batch(device, problem, part).run()
            with device.temporary():
                parts.append(batch(device, problem, part).run())
        except TooLargeError:
            if len(part) == 2:
                raise
            pending += [part[len(part) // 2 :], part[: len(part) // 2 + 1]]
    return answer.concatenate(stage, parts)
