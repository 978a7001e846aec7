"""Background replicates from a genome, which match each input sequence's length and GC content.

Tiles of the genome are chosen by GC content, and lose their shared stretches as the input does, so
that repeats are as common in both. What remains is laid end to end, by rising GC content. A
replicate of any set of sequences is then cut from that pool, and no base serves twice.
"""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hetbench import Array, InputError
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery.genome import Genome, Tiles, is_c_or_g
from motif_pb.discovery.sequence_sets import SequenceSet
from motif_pb.discovery.shared_stretches import without_shared_stretches
from motif_pb.problem import warn

# More tiles are fetched than the replicates need, as they lose bases to masking.
SURPLUS = 1.5
# Fewer replicates are made while the GC content of a sequence and its background differs by more
# than this on average.
MAX_GC_ERROR = 0.01
WARNING_GC_ERROR = 0.03


class GenomePool(NamedTuple):
    """The unambiguous bases of the chosen tiles."""

    path: Path
    text: Array
    ends: Array  # of each tile in `text`
    gc: Array  # of each tile, rising

    @classmethod
    def draw(
        cls, genome: Genome, tiles: Tiles, peaks: SequenceSet, count: int, longest: int, seed: int
    ) -> Self:
        """A pool for up to `count` replicates of these peaks, and motifs up to that length."""
        random = np.random.default_rng(seed)
        gc, bases = _composition(peaks)
        if len(tiles.gc) * tiles.size < bases.sum():
            raise _too_small(genome.path)
        order = random.permutation(len(tiles.gc))
        order = order[np.argsort(tiles.gc[order], kind="stable")]
        ends = np.arange(1, len(order) + 1) * tiles.size
        starts, sizes = _allot(tiles.gc[order], ends, gc, np.ceil(SURPLUS * bases), count)
        # A tile is chosen if more stretches have begun before it than have ended.
        changes = np.bincount(starts // tiles.size, minlength=len(order) + 1)
        changes -= np.bincount(-(-(starts + sizes) // tiles.size), minlength=len(order) + 1)
        is_chosen = changes.cumsum()[:-1] > 0
        if not sizes.any():  # the genome has little more than one replicate
            is_chosen[:] = True
        rows = genome.fetch(np.sort(tiles.indexes[order[is_chosen]]), tiles.size)
        drawn = SequenceSet.of_rows(random.permutation(rows))
        drawn, _ = without_shared_stretches(drawn, longest, len(peaks.text))
        gc, bases = _composition(drawn)
        order = np.argsort(gc, kind="stable")
        text = drawn.text.reshape(len(rows), -1)[order]
        return cls(genome.path, text[text != AMBIGUOUS], bases[order].cumsum(), gc[order])

    def replicates(self, foreground: SequenceSet, count: int) -> list[SequenceSet]:
        """Up to `count` replicates, which have their ambiguous bases where the input has."""
        gc, bases = _composition(foreground)
        starts, sizes = _allot(self.gc, self.ends, gc, bases, count)
        if sizes.sum() < bases.sum():
            raise _too_small(self.path)
        is_base = foreground.text != AMBIGUOUS
        sources = np.repeat(starts - (bases.cumsum() - bases), bases) + np.arange(bases.sum())
        steps, replicates = np.repeat(bases, bases), []
        for _ in range(sizes.sum() // max(bases.sum(), 1)):
            text = foreground.text.copy()
            text[is_base] = self.text[sources]
            replicates.append(foreground._replace(text=text))
            sources += steps
        return replicates

    def warn_if_unmatched(self, foreground: SequenceSet, replicate: SequenceSet) -> None:
        compositions = map(_composition, (foreground, replicate))
        peak_gc, pool_gc = (np.average(gc, weights=bases) for gc, bases in compositions)
        if abs(peak_gc - pool_gc) > WARNING_GC_ERROR:
            warn(
                f"{self.path}: has too little sequence like the peaks, which have {peak_gc:.0%} G "
                f"and C; the background has {pool_gc:.0%}, so motifs may stand out by their "
                "composition"
            )


def _too_small(path: Path) -> InputError:
    return InputError(
        f"{path}: has fewer bases outside the peaks than a background needs; use "
        "--background shuffle"
    )


def _composition(sequences: SequenceSet) -> tuple[Array, Array]:
    """Each sequence's GC content, and its number of unambiguous bases."""
    text, begins = sequences.text, sequences.bounds[:-1]
    bases = np.add.reduceat(text != AMBIGUOUS, begins, dtype=np.int64)
    strong = np.add.reduceat(is_c_or_g(text), begins, dtype=np.int64)
    return (strong / bases.clip(1)).astype(np.float32), bases


def _allot(
    supply_gc: Array, supply_ends: Array, gc: Array, bases: Array, count: int
) -> tuple[Array, Array]:
    """A stretch of the supply for each sequence, near its GC content: the starts and the sizes.

    The supply is tiles laid end to end by rising GC content. A stretch has `count` times the
    sequence's `bases`, or a smaller multiple if the supply is short, and no two overlap.
    """
    order, edges = np.argsort(gc, kind="stable"), np.append(0, supply_ends)
    gc, bases = gc[order], bases[order].astype(np.int64)
    centres = sum(edges[np.searchsorted(supply_gc, gc, side)] for side in ("left", "right")) // 2
    count = min(count, edges[-1] // max(bases.sum(), 1))
    while True:
        sizes = count * bases
        before = sizes.cumsum() - sizes
        # Stretches do not overlap if the free room before each never falls. Pushing them up does
        # that, and so does pushing them down; the mean of the two spreads a crowd both ways.
        room = centres - sizes // 2 - before
        room = (np.maximum.accumulate(room) + np.minimum.accumulate(room[::-1])[::-1]) // 2
        starts = room.clip(0, edges[-1] - sizes.sum()) + before
        tiles = np.searchsorted(supply_ends, starts + sizes // 2).clip(max=len(supply_gc) - 1)
        if count <= 1 or abs(supply_gc[tiles] - gc) @ bases <= MAX_GC_ERROR * bases.sum():
            inverse = np.argsort(order)
            return starts[inverse], sizes[inverse]
        count //= 2
