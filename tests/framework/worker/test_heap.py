import numpy as np
import pytest

from hetbench.worker import heap


@pytest.mark.parametrize("size", [256, 1024, 20_000])
def test_a_temporary_array_moves_between_alignments_and_nothing_piles_up(size, monkeypatch):
    monkeypatch.setattr(heap, "PERIOD_SECONDS", 0)
    shuffler, addresses, held = heap.HeapShuffler(), set(), set()
    for _ in range(60):
        shuffler.shuffle_if_due()
        addresses.add(np.empty(size, np.uint8).ctypes.data)
        held.add(len(shuffler._blocks))
    assert len({address % 64 for address in addresses}) > 1
    assert len(held) == 1
