import subprocess
import sys

import pytest

# In a process of its own, as in a worker: the holes that earlier tests left would decide here.
PROBE = """
import sys
import numpy as np
from hetbench.worker import heap

heap.PERIOD_SECONDS = 0
shuffler, alignments, held = heap.HeapShuffler(), set(), set()
for _ in range(60):
    shuffler.shuffle_if_due()
    alignments.add(np.empty(int(sys.argv[1]), np.uint8).ctypes.data % 64)
    held.add(len(shuffler._blocks))
print(len(alignments), len(held))
"""


@pytest.mark.parametrize("size", [256, 1024, 20_000])
def test_a_temporary_array_moves_between_alignments_and_nothing_piles_up(size):
    output = subprocess.check_output([sys.executable, "-c", PROBE, str(size)])
    alignments, held = map(int, output.split())
    assert alignments > 1
    assert held == 1
