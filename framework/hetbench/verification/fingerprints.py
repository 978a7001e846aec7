"""Compares the bits of two arrays, and sums one array's bits up, where they lie."""

import hashlib
from typing import Any

import numpy as np

from hetbench.devices.libraries.row_sums import ROW_WORDS, row_sums_on_gpu
from hetbench.verification.arrays import (
    bits_of,
    dtype_of,
    holds_anywhere,
    light_spans,
    on_host,
    placed_like,
    size_of,
)
from hetbench.verification.layout import applied, is_on_gpu, namespace, package_of, stretch


def _words(piece: Any, size: int) -> Any:
    """A flat piece's bytes as signed integers of this size, with zeros to fill the last."""
    package, xp = package_of(piece), namespace(piece)
    bits: Any = np.ascontiguousarray(piece).view(np.int8) if xp is np else bits_of(piece)
    if missing := -len(bits) % max(size // bits.dtype.itemsize, 1):
        bits = xp.concatenate([bits, *[xp.zeros_like(bits[:1])] * missing])
    if package == "torch":  # a GPU reads only aligned words, and a lone element has any stride
        is_aligned = bits.data_ptr() % size == bits.storage_offset() * bits.itemsize % size == 0
        bits = (bits if is_aligned else bits.clone()).as_strided([len(bits)], [1])
    elif package == "cupy" and bits.data.ptr % size:
        bits = bits.copy()
    return bits.view(getattr(xp, f"int{8 * size}"))


def are_identical(one: Any, other: Any) -> bool:
    """Whether two arrays of one library and device have the same type, shape and bits."""
    if (dtype_of(one), tuple(one.shape)) != (dtype_of(other), tuple(other.shape)):
        return False
    if np.ma.is_masked(one) or np.ma.is_masked(other):  # such an array is more than its bits
        return False
    return not holds_anywhere(_bits_differ, one, other)


def _bits_differ(one: Any, other: Any) -> Any:
    if package_of(one) == "jax":
        return bits_of(one) != bits_of(other)
    return _words(one, 8) != _words(other, 8)


def fingerprint(array: Any) -> int:
    """A checksum of 128 bits of the type, the shape and the elements' bits in C order.

    Each 32-bit word is multiplied by an odd 64-bit weight for its place in its row, and the rows'
    sums are hashed in order. The products keep a word's highest bit, so that flipped signs do not
    cancel. A change to one word always shows, and any other is missed at most once in 2^32.
    """
    digest = hashlib.sha256(repr((dtype_of(array), tuple(map(int, array.shape)))).encode())
    weights = _weights_for(array)
    sums = [applied(_row_sums, stretch(array, *span), weights) for span in light_spans(array)]
    if len(sums) > 1 and package_of(array) != "jax":
        sums = [namespace(array).concatenate(sums)]
    for part in sums:
        digest.update(on_host(part).tobytes())
    return int.from_bytes(digest.digest()[:16])


_weights: dict[tuple[str, str], Any] = {}  # by library and device


def _weights_for(array: Any) -> Any:
    place = package_of(array), str(getattr(array, "device", ""))
    if place not in _weights:
        weights = np.frombuffer(hashlib.shake_128().digest(8 * ROW_WORDS), np.int64) | 1
        _weights[place] = weights if place[0] == "jax" else placed_like(weights, array)
    return _weights[place]


def _row_sums(piece: Any, weights: Any) -> Any:
    words, xp = _words(piece, 4), namespace(piece)
    if package_of(piece) == "torch" and is_on_gpu(piece):
        return row_sums_on_gpu(words, weights)
    whole = len(words) - len(words) % ROW_WORDS
    tables = [words[:whole].reshape(-1, ROW_WORDS), words[whole:].reshape(1, -1)]
    sums = [
        table @ weights[: table.shape[1]]
        if xp is np
        else (table * weights[: table.shape[1]]).sum(1)
        for table in tables
        if size_of(table)
    ]
    return xp.concatenate(sums) if len(sums) > 1 else sums[0]
