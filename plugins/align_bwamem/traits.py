"""What a variant declares for `bench align`, in its `traits`."""

from collections.abc import Sequence
from typing import cast

from align_bwamem.problem import CHAIN, EXTEND, MATE_SEARCH, SAM
from hetbench import PluginError, Variant

# `bench align` gives a variant the stages up to its last, and does the rest on the CPU's threads.
LAST_STAGES = (CHAIN, EXTEND, MATE_SEARCH, SAM)
CPU_PARTS = ("seeding", "extension", "chaining")  # the slowest to compile comes first
# The GPU variants take reads of up to this length as far as SAM. One of their threads fills a
# whole matrix of global alignment, so longer reads are left to the CPU's SIMD.
MAX_DEVICE_SAM_LENGTH = 2000


def declare(last_stage: str, *compiled_parts: str, **others: object) -> dict[str, object]:
    return {"last_stage": last_stage, "compiled_parts": compiled_parts, **others}


def reaches(variant: Variant, stage: str) -> bool:
    last = variant.traits.get("last_stage", EXTEND)
    if last not in LAST_STAGES:
        raise PluginError(
            f"variant {variant.name} has the last_stage {last!r}; choose from: "
            + ", ".join(LAST_STAGES)
        )
    return LAST_STAGES.index(str(last)) >= LAST_STAGES.index(stage)


def writes_sam(variant: Variant, longest_read: int) -> bool:
    """Whether it is given the stage SAM for a batch with a read of this length."""
    limit = cast(int, variant.traits.get("max_sam_length", longest_read))
    return reaches(variant, SAM) and longest_read <= limit


def compiled_parts(variant: Variant) -> Sequence[str]:
    """What its first run compiles. `pipeline/first_run.py` compiles `CPU_PARTS` side by side."""
    default = [f"the {variant.name} kernels"]
    return cast(Sequence[str], variant.traits.get("compiled_parts") or default)
