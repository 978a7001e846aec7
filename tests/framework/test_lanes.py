import numpy as np
import pytest

from hetbench import lanes
from hetbench.jit import bare


@bare
def apply_all(numbers, out):
    first, second = lanes.load(numbers, 0, 16), lanes.load(numbers, 16, 16)
    lanes.store(out[0], 0, lanes.running_maximum(first))
    lanes.store(out[1], 0, lanes.reverse(lanes.follow(first, second)))
    lanes.store(out[2], 0, lanes.minimum(lanes.multiply(first, 3), lanes.last_everywhere(second)))
    lanes.store(out[3], 0, lanes.both(lanes.greater(first, second), lanes.subtract(first, 7)))
    return lanes.least(first), lanes.greatest(second), lanes.to_bits(lanes.less(first, second))


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_operations_agree_with_numpy(dtype):
    for numbers in np.random.default_rng(0).integers(-99, 99, (50, 32), dtype):
        (first, second), out = numbers.reshape(2, 16), np.empty((4, 16), dtype)
        bits = sum(1 << int(lane) for lane in np.flatnonzero(first < second))
        assert apply_all(numbers, out) == (first.min(), second.max(), bits)
        assert out[0].tolist() == np.maximum.accumulate(first).tolist()
        assert out[1].tolist() == numbers[30:14:-1].tolist()
        assert out[2].tolist() == np.minimum(3 * first, second[-1]).tolist()
        assert out[3].tolist() == np.where(first > second, first - 7, 0).tolist()


@bare
def lower(numbers, out):
    first, second = lanes.load(numbers, 0, 64), lanes.load(numbers, 64, 64)
    lanes.store(out, 0, lanes.subtract_saturating(first, second))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_saturating_subtraction_stops_at_the_limits_of_the_type(dtype):
    limits, out = np.iinfo(dtype), np.empty(64, dtype)
    numbers = np.random.default_rng(0).integers(limits.min, limits.max, 128, dtype)
    lower(numbers, out)
    assert (out == np.clip(numbers[:64].astype(int) - numbers[64:], limits.min, limits.max)).all()


@bare
def merge(words, shift, out):
    shifted = lanes.shift_right(lanes.load(words, 0, 4), shift)
    lanes.store(out, 0, lanes.either(shifted, lanes.load(words, 4, 4)))


def test_a_shift_brings_in_zeros():
    words, out = np.random.default_rng(0).integers(2**64, size=8, dtype="u8"), np.empty(4, "u8")
    for shift in map(np.uint64, (0, 1, 63)):
        merge(words, shift, out)
        assert (out == words[:4] >> shift | words[4:]).all()
