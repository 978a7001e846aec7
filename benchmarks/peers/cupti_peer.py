"""CUPTI's own reading of a variant's kernels, made without hetbench's clock."""

import statistics
from typing import Any

import hetbench

CALLS = 25
BUFFER_BYTES = 8 << 20


def trace_kernels(runner: hetbench.Runner, problem: hetbench.Problem) -> tuple[float, int]:
    """The median, over calls, of the sum of the call's kernels' seconds; and their number."""
    from cupti import cupti

    durations: list[float] = []
    kind, sums = cupti.ActivityKind.CONCURRENT_KERNEL, []

    def receive(records: list[Any]) -> None:
        kernels = (record for record in records if record.kind == kind)
        durations.extend((kernel.end - kernel.start) / 1e9 for kernel in kernels)

    cupti.activity_register_callbacks(lambda: (BUFFER_BYTES, 0), receive)
    cupti.activity_enable(kind)
    for _ in range(CALLS):
        durations.clear()
        runner.run(problem)
        cupti.activity_flush_all(1)
        sums.append(sum(durations))
    cupti.activity_disable(kind)
    return statistics.median(sums), len(durations)
