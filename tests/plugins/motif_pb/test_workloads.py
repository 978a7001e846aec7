import dataclasses

import numpy as np
import pytest

from hetbench.sequences import encode
from motif_pb import workloads

GENERATED = [workload for workload in workloads.WORKLOADS if "k" in workload.params]


@pytest.mark.parametrize("workload", GENERATED, ids=lambda workload: workload.name)
def test_every_sequence_holds_the_motif_within_k_and_the_seed_decides(workload):
    problem, params = workloads.prepare(workload), workload.params
    sequences = problem.arrays["text"].reshape(params["sequences"], params["bases"] + 1)
    windows = np.lib.stride_tricks.sliding_window_view(sequences, params["l"], axis=1)
    distances = (windows != encode(problem.info["planted"].encode())).sum(axis=2)
    assert distances.min(axis=1).max() <= params["k"]
    assert workloads.prepare(workload).digest() == problem.digest()
    assert workloads.prepare(dataclasses.replace(workload, seed=1)).digest() != problem.digest()
