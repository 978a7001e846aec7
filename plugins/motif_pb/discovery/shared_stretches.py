"""Sets aside long stretches that sequences share, so that each counts once.

Overlapping peaks and interspersed repeats such as Alu put the same windows into many sequences,
and any piece of them would look like a motif. So each sequence is compared with the earlier ones by
seed and extend, without gaps, and the stretches that it shares with them become ambiguous.
"""

from typing import NamedTuple

import numpy as np

from hetbench import Array
from hetbench.jit import bare, inline
from hetbench.sequences import AMBIGUOUS
from motif_pb.discovery.scanning import roll
from motif_pb.discovery.sequence_sets import SequenceSet, runs
from motif_pb.discovery.simple_repeats import MAX_UNIT, in_simple_repeat

# A match scores 1 and a mismatch -1. Two sites of a motif score at most its length, and their
# flanks add each further point a third as often. The least score is that of 36 equal bases, or of
# 60 at 80% identity, which is usual for two copies of Alu.
MIN_SCORE = 36
MARGIN_OVER_MOTIF = 12
# A sequence's end may cut a repeat short. There, this score will do against a known repeat.
MIN_SCORE_AT_END = 16
END_BASES = 4  # a stretch that stops this close to an end counts as reaching it
MAX_DROP = 10  # an extension stops when its score is this far below its best
MAX_EXTENSION = 256  # in each direction, which keeps the time linear; later seeds go on from there
# A seed is long enough that most have no chance match, as far as the table of seeds stays small.
SEED_LENGTHS = (8, 12)
SEEDS_PER_BASE = 4
LOOK_AHEAD = 16  # seeds are skipped while the stretch that is already shared goes on this far


class Search(NamedTuple):
    """What `_mark_shared` works on. Each array of flags has one for each position of the text."""

    text: Array
    bounds: Array
    is_simple: Array  # simple repeats score nothing: they are shared, but may be the motif
    is_shared: Array  # the result
    latest: Array  # for each seed or its reverse complement, where it last ended; or 0
    seeds: Array  # each position's index in `latest`, doubled, plus 1 if reversed; or -1
    seed_length: int
    min_score: int


def without_shared_stretches(
    sequences: SequenceSet, longest_motif: int, batch_bases: int | None = None
) -> tuple[SequenceSet, int]:
    """The sequences with their shared stretches made ambiguous, and the number of those.

    With `batch_bases`, each batch of about that size is taken alone. More of a repeat's copies are
    found in a larger set, so a control is taken in batches of the input's size.
    """
    text, bounds = sequences.text.copy(), sequences.bounds
    batch_bases = batch_bases or len(text)
    seed_length = int(np.clip(np.ceil(np.log2(SEEDS_PER_BASE * batch_bases) / 2), *SEED_LENGTHS))
    search = Search(
        text=text,
        bounds=bounds,
        is_simple=in_simple_repeat(text, MAX_UNIT),
        is_shared=np.zeros(len(text), np.bool_),
        latest=np.zeros(4**seed_length, np.int32),
        seeds=np.empty(np.diff(bounds).max(), np.int32),
        seed_length=seed_length,
        min_score=max(MIN_SCORE, longest_motif + MARGIN_OVER_MOTIF),
    )
    _mark_shared(search, batch_bases)
    text[search.is_shared] = AMBIGUOUS
    return sequences._replace(text=text), len(runs(search.is_shared))


@bare
def _mark_shared(search: Search, batch_bases: int) -> None:
    batch_begin = 0
    for sequence in range(len(search.bounds) - 1):
        begin, end = search.bounds[sequence], search.bounds[sequence + 1] - 1
        if begin - batch_begin >= batch_bases:
            batch_begin = begin
        seeds = search.seeds[: end - begin]
        _list_seeds(search, begin, seeds)
        for offset, seed in enumerate(seeds):
            last = begin + offset
            if seed < 0 or (
                search.is_shared[last] and search.is_shared[min(last + LOOK_AHEAD, end - 1)]
            ):
                continue
            entry = search.latest[seed >> 1]
            if entry >> 1 > batch_begin:
                _compare(search, begin, end, last, entry >> 1, (entry ^ seed) & 1)
        for offset, seed in enumerate(seeds):
            if seed >= 0:
                search.latest[seed >> 1] = 2 * (begin + offset) + (seed & 1)


@inline
def _list_seeds(search: Search, begin: int, seeds: Array) -> None:
    """Fill `seeds` with the seed that ends at each position of a sequence."""
    forward = reverse = run = 0
    for offset in range(len(seeds)):
        base = search.text[begin + offset]
        run = 0 if base == AMBIGUOUS or search.is_simple[begin + offset] else run + 1
        forward, reverse = roll(forward, reverse, base, search.seed_length)
        seeds[offset] = min(2 * forward, 2 * reverse + 1) if run >= search.seed_length else -1


@inline
def _compare(search: Search, begin: int, end: int, last: int, other: int, is_reversed: int) -> None:
    """Extend two equal seeds that end at `last` and `other`, and mark the later if it is shared."""
    step = -1 if is_reversed else 1
    partner = other - search.seed_length + 1 if is_reversed else other  # the base opposite `last`
    left_score, left = _extend(search, last, -1, partner, -step)
    right_score, right = _extend(search, last + 1, 1, partner + step, step)
    score, first, stop = left_score + right_score, last + 1 - left, last + 1 + right
    if score < MIN_SCORE_AT_END:
        return
    is_at_end = first - begin <= END_BASES or end - stop <= END_BASES
    if score >= search.min_score or (is_at_end and search.is_shared[other]):
        for position in range(first, stop):
            search.is_shared[position] = True


@inline
def _extend(
    search: Search, position: int, step: int, other: int, other_step: int
) -> tuple[int, int]:
    """The best score of an extension from these positions, and its number of bases."""
    complement = 0 if step == other_step else 3
    score = best = length = 0
    for count in range(1, MAX_EXTENSION + 1):
        # Position -1 is the text's last, which is ambiguous.
        if search.text[position] == AMBIGUOUS or search.text[other] == AMBIGUOUS:
            break
        if search.text[position] != search.text[other] ^ complement:
            score -= 1
        elif not search.is_simple[position]:
            score += 1
        if score > best:
            best, length = score, count
        elif score < best - MAX_DROP:
            break
        position, other = position + step, other + other_step
    return best, length
