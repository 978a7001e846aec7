"""Divides suffixes into buckets that follow each other in sorted order, and can be sorted apart.

The bounds of the buckets are randomly drawn suffixes, the *splitters*. So the buckets are of about
one size, whatever the text's composition.
"""

from typing import NamedTuple

import numpy as np

from align_bwamem.index.suffix_order import (
    KEY_BASES,
    PERIOD,
    Text,
    is_less,
    key_at,
    key_in,
    sort_fully,
)
from align_bwamem.workers import Workers
from hetbench import Array
from hetbench.jit import bare, inline, trailing_zeros

BUCKET_SUFFIXES = 1 << 16  # on average; with their keys, they fit in a core's L2 cache
PIECES_PER_THREAD, MAX_PIECES = 4, 64  # of the text, each with its own count of every bucket
TABLE_BITS = 18


class _Splitters(NamedTuple):
    """Splitter i is the first suffix of bucket i + 1."""

    positions: Array
    keys: Array
    table: Array  # for each value of a key's top TABLE_BITS, how many splitters have a lower one


class Buckets:
    """The suffixes whose positions have one of the `residues` modulo PERIOD.

    Bucket i has ranks `bounds[i]` up to `bounds[i + 1]` among them. The whole text is a splitter,
    and starts the bucket `of_whole_text`.
    """

    def __init__(self, text: Text, residues: Array, workers: Workers) -> None:
        self._text, self._workers = text, workers
        is_wanted = np.isin(np.arange(PERIOD), residues)
        self._masks = np.packbits(is_wanted, bitorder="little").view("<u4")  # by word of a period
        count = text.length * len(residues) // (PERIOD * BUCKET_SUFFIXES)
        positions = np.union1d([0], np.random.default_rng(0).integers(text.length, size=count))
        sort_fully(text, positions)
        keys = np.empty(len(positions), np.uint64)
        _first_keys(text, positions, keys)
        tops = keys >> np.uint64(64 - TABLE_BITS)
        table = np.searchsorted(tops, np.arange(2**TABLE_BITS + 1, dtype=np.uint64))
        self._splitters = _Splitters(positions, keys, table.astype(np.int32))
        self.count, self.of_whole_text = len(positions) + 1, int(positions.argmin()) + 1

        pieces = min(PIECES_PER_THREAD * workers.threads, MAX_PIECES)
        self._piece_length = PERIOD * -(-text.length // (PERIOD * pieces))
        self._sizes = np.zeros((pieces, self.count), np.int64)
        self._scan(0, self._sizes, np.empty(0, np.int64))
        self.bounds: Array = np.append(0, self._sizes.sum(axis=0).cumsum())

    def gather(self, first: int, end: int, out: Array) -> list[slice]:
        """Write the suffixes of these buckets to `out`, and return the range of each there."""
        bounds, sizes = self.bounds[first : end + 1] - self.bounds[first], self._sizes[:, first:end]
        self._scan(first, bounds[:-1] + sizes.cumsum(axis=0) - sizes, out)
        return list(map(slice, bounds[:-1].tolist(), bounds[1:].tolist()))

    def _scan(self, first: int, cursors: Array, out: Array) -> None:
        def scan_piece(piece: int) -> None:
            begin = piece * self._piece_length
            end = min(begin + self._piece_length, self._text.length)
            _scan(self._text, begin, end, self._masks, self._splitters, first, cursors[piece], out)

        self._workers.run(scan_piece, range(len(cursors)))


@bare
def _first_keys(text: Text, positions: Array, keys: Array) -> None:
    for number in range(len(positions)):
        keys[number] = key_at(text, positions[number])


@bare
def _scan(
    text: Text,
    begin: int,
    end: int,
    masks: Array,
    splitters: _Splitters,
    first: int,
    cursors: Array,
    out: Array,
) -> None:
    """For each suffix in bucket `first + i`, advance `cursors[i]`, which points into `out`.

    If `out` is empty, the suffixes are only counted.
    """
    last = first + len(cursors) - 1
    has_upper_bound = last < len(splitters.keys)
    lowest = splitters.keys[first - 1] if first else np.uint64(0)
    spread = (splitters.keys[last] if has_upper_bound else ~np.uint64(0)) - lowest
    for start in range(begin, end, KEY_BASES):
        word, following = text.words[start >> 5], text.words[(start >> 5) + 1]
        candidates = np.uint64(0)  # a bit for each suffix whose key is in range; this vectorises
        for offset in range(KEY_BASES):
            is_in_range = key_in(word, following, offset) - lowest <= spread
            candidates |= np.uint64(is_in_range) << np.uint64(offset)
        candidates &= masks[start % PERIOD >> 5] & np.uint64((1 << min(end - start, KEY_BASES)) - 1)
        while candidates:
            offset, candidates = trailing_zeros(candidates), candidates & candidates - np.uint64(1)
            position, key = start + offset, key_in(word, following, offset)
            if (first and _is_before(text, position, key, splitters, first - 1)) or (
                has_upper_bound and not _is_before(text, position, key, splitters, last)
            ):
                continue
            top = key >> np.uint64(64 - TABLE_BITS)
            low = max(splitters.table[top], first)
            high = min(splitters.table[top + np.uint64(1)], last)
            while low < high:
                middle = (low + high) >> 1
                if _is_before(text, position, key, splitters, middle):
                    high = middle
                else:
                    low = middle + 1
            if len(out):
                out[np.uint64(cursors[np.uint64(low - first)])] = position
            cursors[np.uint64(low - first)] += 1


@inline
def _is_before(text: Text, position: int, key: np.uint64, splitters: _Splitters, at: int) -> bool:
    if key != splitters.keys[np.uint64(at)]:
        return bool(key < splitters.keys[np.uint64(at)])
    return is_less(text, position, splitters.positions[np.uint64(at)], int(np.int64(KEY_BASES)))
