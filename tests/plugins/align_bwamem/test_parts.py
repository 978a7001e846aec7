"""How a batch that is too large for the device is cut."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from align_bwamem.gpu.batch import TooLargeError
from align_bwamem.gpu.parts import in_parts


def cut_until_they_fit(costs, limit, ends=None):
    """The parts that reads of these costs are cut into, and how many were tried."""
    tried = []

    def attempt(_device, part):
        tried.append(part)
        if (excess := costs[part].sum() / limit) > 1:
            raise TooLargeError("too large", excess)
        return part

    device = SimpleNamespace(synchronize=lambda: None)
    whole = slice(0, len(costs))
    return in_parts(device, attempt, whole, costs.sum() / limit, ends), len(tried)


def test_like_reads_are_cut_once_and_one_costly_read_takes_few_cuts():
    parts, tried = cut_until_they_fit(np.ones(10_000), 1300)
    assert len(parts) == tried <= 10
    with pytest.raises(TooLargeError):
        cut_until_they_fit(np.append(np.zeros(100_000), 10**6), 1)
    assert cut_until_they_fit(np.append(np.zeros(100_000), [1, 1]), 1)[1] < 60


@pytest.mark.parametrize("seed", range(20))
def test_parts_hold_all_reads_in_order_and_part_no_pair(seed):
    random = np.random.default_rng(seed)
    ends = np.concatenate([[[0], [1, 2]][kind] for kind in random.integers(2, size=seed + 2)])
    costs = random.uniform(0.3, 0.5, len(ends))
    parts, _ = cut_until_they_fit(costs, min(1.0, max(costs.sum() - 0.01, 0.5)), ends)
    assert [read for part in parts for read in range(part.start, part.stop)] == [*range(len(ends))]
    assert all(part.start < part.stop and ends[part.start] != 2 for part in parts)


def test_a_parts_buffers_are_freed_before_the_next_part_and_its_answer_stays(accelerator):
    blocks = []

    def copy_through(device, part):
        assert not any(block() for block in blocks)
        numbers = np.arange(part.start, part.stop)
        buffers = [device.upload(numbers), device.empty(9, "u4"), device.zeros(9, "u4")]
        blocks.extend(weakref.ref(buffer._block) for buffer in buffers)
        if len(numbers) > 30:
            raise TooLargeError("too large", len(numbers) / 30)
        return device.download(buffers[0])

    gc.disable()  # the command's collector seldom runs
    try:
        answers = in_parts(accelerator, copy_through, slice(0, 100), 1.1)
    finally:
        gc.enable()
    assert np.concatenate(answers).tolist() == [*range(100)]
