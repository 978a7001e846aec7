"""Reading, writing and comparing the bits of any library's arrays."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from array_libraries import scrambled
from hetbench.verification.arrays import (
    built,
    is_out_of_memory,
    on_host,
)
from hetbench.verification.fingerprints import are_identical, fingerprint
from hetbench.verification.layout import allocated, allocated_with_strides, stored, stretch

TYPES = ["?", "i1", "u2", "f4", "c8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]


def values(random, shape, dtype):
    return np.asarray(random.integers(0, 2 if dtype == "?" else 9, shape)).astype(dtype)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_a_stretch_is_read_and_written_at_any_strides(move, dtype):
    random = np.random.default_rng(0)
    for _ in range(10):
        plain = values(random, (3, 4, 5), dtype)
        array, start = move(scrambled(plain, random)), int(random.integers(28))
        flat = plain.reshape(-1)
        assert on_host(stretch(array, start, start + 33)).tobytes() == flat[start:][:33].tobytes()
        copy = stored(allocated_with_strides(array), 0, move(flat[:27]))
        copy = stored(copy, 27, move(flat[27:]))
        assert on_host(built(copy)).tobytes() == plain.tobytes()


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_bits_are_compared_and_fingerprinted_alike_in_every_library(move, small_pieces, dtype):
    random = np.random.default_rng(0)
    for shape in ((), (0, 3), (3, 7), (7, 40_001)):
        plain = values(random, shape, dtype)
        packed, strided = move(plain), move(scrambled(plain, random))
        assert are_identical(packed, strided)
        assert fingerprint(packed) == fingerprint(strided) == fingerprint(plain)
    assert fingerprint(packed[1:]) == fingerprint(plain[1:])  # which does not start at a word
    for place in (0, 270_000, plain.size - 1):
        other = plain.copy()
        other.flat[place] = not other.flat[place]
        assert not are_identical(strided, move(other))
        assert fingerprint(move(other)) == fingerprint(other) != fingerprint(plain)


def test_identical_means_the_same_type_shape_and_bits():
    array = np.array([0, np.nan], "f4")
    assert are_identical(array, array.copy())
    for other in (-array, array.view("i4"), array[None], np.ma.array(array, mask=[1, 0])):
        assert not are_identical(array, other)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_swaps_flipped_signs_and_shifts_change_a_fingerprint(dtype):
    array = np.arange(1, 13).astype(dtype)
    changed = [array, -array, array.reshape(3, 4), *(np.roll(array, n) for n in range(1, 12))]
    for pair in map(list, itertools.combinations(range(12), 2)):
        swapped, flipped = array.copy(), array.copy()
        swapped[pair], flipped[pair] = array[pair[::-1]], -array[pair]
        changed += [swapped, flipped]
    rows = np.arange(4, dtype=dtype).repeat(1 << 15)
    changed += [rows, rows[::-1], -rows]
    assert len(set(map(fingerprint, changed))) == len(changed)


def test_a_lack_of_memory_is_known_in_every_library(move):
    array = move(np.zeros(1, "f4"))
    with pytest.raises(Exception) as raised:
        on_host(stretch(allocated((1 << 46,), array), 0, 1))
    assert is_out_of_memory(raised.value)
    assert is_out_of_memory(MemoryError()) and not is_out_of_memory(RuntimeError("bad type"))
