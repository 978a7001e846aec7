import numpy as np

from hetbench.devices.base import HOST_MEMORY
from hetbench.devices.pool import Pool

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
