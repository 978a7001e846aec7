from hetbench.devices.pool import Pool


def test_blocks_are_reused_but_never_shared_and_idle_ones_are_let_go():
    pool = Pool(bytearray, lambda *_: None)
    first, second = pool.take(100), pool.take(100)
    assert first is not second
    pool.recycle(None)
    assert pool.take(90) is first
    assert pool.take(10).size == 10
    pool.recycle(None)
    assert pool.take(100) is first
    assert pool.take(100) is not second


def test_the_peak_counts_blocks_for_as_long_as_anyone_holds_them():
    pool = Pool(bytearray, lambda *_: None)
    with pool.scope():
        kept = pool.take(100)
        pool.take(50)
    pool.take(30)
    assert (pool.usage.now, pool.usage.peak, kept.size) == (130, 150, 100)
