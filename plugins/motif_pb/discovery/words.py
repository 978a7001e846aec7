"""Starts that are chosen by counts over the whole input.

A sample may hold only a handful of a rare motif's sites, too few for the search. But the motif's
words are far commoner in the whole input than in its background. So the most enriched words are
extended to patterns, each by the consensus of its occurrences.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hetbench import Array
from hetbench.jit import bare
from hetbench.sequences import AMBIGUOUS
from motif_pb import patterns
from motif_pb.discovery.ranking import representatives
from motif_pb.discovery.scanning import roll
from motif_pb.discovery.sequence_sets import SequenceSet

# The shorter word suits a short motif. The longer has few chance occurrences in millions of bases.
WORD_LENGTHS = (8, 11)
WORDS_PER_LENGTH = 6
BACKGROUND_BASES = 1 << 23  # as many replicates are counted as fit in this, and at least two
# A word is used if its G statistic is this far above what the best word reaches by chance.
MIN_EXCESS_G = 5
MAX_OCCURRENCES = 2000  # of a word, for its consensus
# A flanking position joins the pattern if its commonest base has over this share of occurrences.
MIN_CONSERVATION = 0.55


def enriched_patterns(
    sequences: SequenceSet, replicates: Sequence[SequenceSet], lengths: range, strands: str
) -> dict[int, Array]:
    """Patterns around the most enriched and dissimilar words, by their length."""
    found = defaultdict(list)
    replicates = replicates[: max(BACKGROUND_BASES // len(sequences.text), 2)]
    for size in sorted({min(size, lengths[-1]) for size in WORD_LENGTHS}):
        words = _words(sequences.text, size, strands)
        counts, background, last_seen = np.zeros((3, 4**size + 1), np.int32)
        seen = _count(words, sequences.bounds, counts, last_seen, 0)
        for replicate in replicates:
            replicate_words = _words(replicate.text, size, strands)
            seen = _count(replicate_words, replicate.bounds, background, last_seen, seen)
        ranked = _enriched_words(counts[:-1], background[:-1])
        for word in representatives(ranked, size, strands, WORDS_PER_LENGTH):
            ends = np.flatnonzero(words == word)
            ends = ends[:: -(-len(ends) // MAX_OCCURRENCES)]
            length, pattern = _extended(sequences, ends, int(word), size, lengths)
            found[length].append(pattern)
    return {length: np.unique(extended) for length, extended in found.items()}


def _words(text: Array, size: int, strands: str) -> Array:
    """The word that ends at each position, or 4 ** size. With both strands, it is canonical."""
    words = np.empty(len(text), np.uint32)
    _fill_words(words, np.require(text, requirements="W"), size, strands == "both")
    return words


@bare
def _fill_words(words: Array, text: Array, size: int, is_canonical: bool) -> None:
    forward = reverse = run = 0
    no_word = 1 << 2 * size
    for position in range(len(text)):
        run = 0 if text[position] == AMBIGUOUS else run + 1
        forward, reverse = roll(forward, reverse, text[position], size)
        word = min(forward, reverse) if is_canonical else forward
        words[position] = word if run >= size else no_word


@bare
def _count(words: Array, bounds: Array, counts: Array, last_seen: Array, seen: int) -> int:
    """Add to `counts` the sequences that have each word, and return how many have now been seen.

    `last_seen` has, for each word, the number of the last sequence that had it.
    """
    for sequence in range(len(bounds) - 1):
        seen += 1
        for word in words[bounds[sequence] : bounds[sequence + 1]]:
            counts[word] += last_seen[word] != seen
            last_seen[word] = seen
    return seen


def _enriched_words(counts: Array, background: Array) -> Array:
    """The words that are commoner in the input than chance explains, by falling G statistic."""
    share = counts.sum() / max(counts.sum() + background.sum(), 1)
    words = np.flatnonzero(counts > 2)
    words = words[counts[words] / (share * (counts[words] + background[words])) > 1]
    in_input, in_background = counts[words], background[words]
    excess = in_input / (share * (in_input + in_background))
    deficit = np.maximum(in_background, 1) / ((1 - share) * (in_input + in_background))
    statistics = 2 * (in_input * np.log(excess) + in_background * np.log(deficit))
    order = np.argsort(-statistics, kind="stable")
    is_enriched = statistics[order] > 2 * np.log(len(counts)) + MIN_EXCESS_G
    enriched: Array = words[order[is_enriched]].astype(np.uint64)
    return enriched


def _extended(
    sequences: SequenceSet, ends: Array, word: int, size: int, lengths: range
) -> tuple[int, np.uint64]:
    """The best conserved pattern around the occurrences of a word that end at these positions."""
    text, flank = sequences.text, lengths[-1] - size
    positions = ends[:, None] + np.arange(1 - size - flank, 1 + flank)
    bases = text[positions.clip(0, len(text) - 1)]
    is_forward = patterns.pack(bases[:, flank : flank + size]) == word
    bases = np.where(is_forward[:, None], bases, bases[:, ::-1] ^ 3)  # an ambiguous base becomes 7
    counts = patterns.count_matrix(bases)
    gains = np.append(0, (counts.max(axis=1) / len(ends) - MIN_CONSERVATION).cumsum())
    _, length, first = max(
        (gain, length, first)
        for length in lengths
        for first, gain in enumerate((gains[length:] - gains[:-length]).tolist())
    )
    return length, patterns.pack(counts.argmax(axis=1)[None, first : first + length])[0]
