"""Gets the reference's answers for a workload: for its own input, and for those of other seeds."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from hetbench.measure import reference_cache
from hetbench.measure.prepared import PreparedWorkload
from hetbench.measure.process import VariantError
from hetbench.support.errors import InputError, PluginError

DEFAULT_INPUTS = 2

Pause = Callable[[], AbstractContextManager[None]]  # as `Executor.pause_measuring`
# Runs a workload's `answer_job`, or raises `VariantError`.
Compute = Callable[[PreparedWorkload], object]


def ensure_answer(prepared: PreparedWorkload, compute: Compute, pause: Pause = nullcontext) -> None:
    """If no timed reference wrote the answer, find it in the cache or compute it untimed."""
    if not prepared.has_answer:
        with pause():
            prepared.has_answer = reference_cache.is_current(prepared.answer_file)
    if not prepared.has_answer:
        compute(prepared)
        prepared.has_answer = True


def ensure_other_inputs(
    prepared: PreparedWorkload, count: int, compute: Compute, pause: Pause = nullcontext
) -> None:
    """Add inputs from the next seeds, up to `count` in all; or note why there can be no more."""
    with prepared.lock:  # on a cluster, several hosts share a workload
        if prepared.other_seeds is not None:
            return
        seeds: list[int] = []
        for seed in range(prepared.workload.seed + 1, prepared.workload.seed + count):
            try:
                with pause():
                    other = prepared.with_seed(seed)
                ensure_answer(other, compute, pause)
            except (VariantError, InputError, PluginError, OSError) as error:
                cause = f"on seed {seed}, the reference failed: " * isinstance(error, VariantError)
                lacking = (
                    f"only {len(seeds) + 1} inputs"
                    if seeds
                    else "no second input, so a kept answer may pass"
                )
                prepared.inputs_note = f"{lacking}: {cause}{error}"
                break
            with pause():
                prepared.add_input(other)
            seeds.append(seed)
        prepared.other_seeds = seeds
