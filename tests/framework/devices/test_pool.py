from hetbench.devices.pool import Pool


def test_blocks_are_reused_but_never_shared_and_idle_ones_are_let_go():
    pool = Pool(bytearray, lambda *_: None)
    first, second = pool.take(100), pool.take(100)
    assert first is not second
    pool.recycle(None)
    assert pool.take(90) is first
    assert len(pool.take(10)) == 10
    pool.recycle(None)
    assert pool.take(100) is first
    assert pool.take(100) is not second
