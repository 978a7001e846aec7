"""Judges answers by the default tolerance, with the reference called in this process."""

import functools

import numpy as np

from hetbench import verify_rounding
from hetbench.verification.calibration import calibrate
from hetbench.verification.rounding import Setting, judging


def normal(*shape, dtype="f4", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def judge(formula, **inputs):
    """A function from an answer to its verdict. Its `calls` counts the reference's."""

    def reference(given):
        verdict.calls += 1
        return {"y": np.asarray(formula(**given))}

    def verdict(answer, precision=None, varied=None, numbers=(), **declared):
        with judging(Setting(calibration, precision, varied, numbers=lambda: numbers)):
            return verify_rounding(expected, {"y": np.asarray(answer)}, inputs, **declared)

    verdict.calls = 0
    expected = reference(inputs)
    calibration = functools.cache(lambda: calibrate(reference, inputs, expected))
    return verdict
