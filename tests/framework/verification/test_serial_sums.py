"""The drift of a serial sum, as computed and as it happens."""

import numpy as np
import pytest

from hetbench.verification.arrays import Derived, built, on_host
from hetbench.verification.rounding.serial_sums import _serial_sum, drifted_truths


@pytest.mark.parametrize("seed", range(3))
@np.errstate(all="ignore")
def test_the_computed_sum_is_the_real_one(seed):
    random = np.random.default_rng(seed)
    term = (random.standard_normal(200) * 10.0 ** random.integers(-6, 3, 200)).astype("f4")
    term[:50] = np.round(term[:50] * 4096) / 4096  # short numbers, which round at ties
    start = (random.standard_normal(200) * random.choice([0, 1, 1e4], 200)).astype("f4")
    counts = random.integers(0, 50_000, 200)
    sums = np.vstack([start, np.tile(term, (50_000, 1))]).cumsum(0)
    computed = _serial_sum(start.astype(float), term.astype(float), counts.astype(float))
    assert (computed == sums[counts, np.arange(200)]).all()


def test_every_library_finds_the_same_drift(move):
    truth, given = 0.1 * np.arange(1, 20_001), np.full(20_000, 0.1, "f4").cumsum()
    errors = move(abs(truth - given).astype("f4"))
    found = next(drifted_truths(move(truth.astype("f4")), move(given), errors, {}, ()))
    assert isinstance(found, Derived)
    assert abs(on_host(built(found)) - given).max() < abs(truth - given).max() / 100
