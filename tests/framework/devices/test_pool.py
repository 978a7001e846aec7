import numpy as np
import pytest

from hetbench import DeviceError
from hetbench.devices.base import HOST_MEMORY
from hetbench.devices.memory.pool import Pool

BYTE = np.dtype(np.uint8)


def test_blocks_are_reused_but_never_shared_and_idle_ones_are_let_go():
    pool = Pool(HOST_MEMORY, "the array")
    first, second = pool.take((100,), BYTE), pool.take((100,), BYTE)
    assert first is not second
    pool.recycle(None)
    assert pool.take((90,), BYTE) is first
    assert pool.take((10,), BYTE).size == 10
    pool.recycle(None)
    assert pool.take((100,), BYTE) is first
    assert pool.take((100,), BYTE) is not second


def test_the_peak_counts_blocks_for_as_long_as_anyone_holds_them():
    pool = Pool(HOST_MEMORY, "the array")
    with pool.scope():
        kept = pool.take((100,), BYTE)
        pool.take((50,), BYTE)
    pool.take((30,), BYTE)
    assert (pool.usage.now, pool.usage.peak, kept.size) == (130, 150, 100)


def test_spare_blocks_outlast_a_smaller_sample_and_give_way_when_memory_runs_out():
    def allocate(size):
        if pool.usage.now + size > 1000:
            raise DeviceError("no room")
        return HOST_MEMORY.allocate(size)

    pool = Pool(HOST_MEMORY._replace(allocate=allocate), "the array")
    pool.max_spare_bytes = 500
    pool.take((400,), BYTE)
    for _ in range(3):
        pool.recycle(None)
        pool.take((10,), BYTE)
    assert pool.usage.now == 410
    pool.take((900,), BYTE)
    assert pool.usage.now == 910
    with pytest.raises(DeviceError):
        pool.take((100,), BYTE)
