"""Synthetic rows for the tests of results and reports."""

import numpy as np

from hetbench import Row
from hetbench.results.row import PHASES


def row(variant, total, kind="cpu", spread=0.0, processes=5, seed=0, **fields):
    """A verified row with processes scattered about `total`, or a wrong row if that is None."""
    described = {
        "plugin": "p",
        "workload": "w",
        "params": {},
        "input_digest": "sha256:0",
        "items": 10,
    }
    described |= {"device": "cpu" if kind == "cpu" else "cuda:0", "device_kind": kind}
    if not total:
        return Row(**described | {"reason": "it differs"} | fields, variant=variant, status="wrong")
    totals = total * np.exp(spread * np.random.default_rng(seed).normal(size=processes))
    seconds = dict.fromkeys(PHASES, 0.0) | dict.fromkeys(
        ("kernel", "total"), float(np.median(totals))
    )
    times = {"seconds": seconds, "samples": {"total": totals[:, None].tolist()}}
    return Row(**described | times | fields, variant=variant, status="verified")


def split_row(variant, total, kernel, kind="gpu", **fields):
    """A verified row of five equal processes, whose `kernel` differs from `total` or is unknown."""
    seconds = dict.fromkeys(PHASES, 0.0) | {"total": total, "kernel": kernel}
    samples = {phase: [[seconds[phase]]] * 5 for phase in ("total", "kernel") if seconds[phase]}
    return row(variant, total, kind, seconds=seconds, samples=samples, **fields)
