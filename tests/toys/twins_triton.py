"""The Triton kernel of `twins.py`."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["n"])
def k(x, n, y, counter, CASE: tl.constexpr, FAULTY: tl.constexpr):
    block = tl.atomic_add(counter, 1) if CASE == "counter_not_reset" else tl.program_id(0)
    i = block * 64 + tl.arange(0, 64)
    own = tl.load(x + i, i < n, 0)
    if CASE == "unwritten_flags":
        tl.store(y + i, own % 2 == 1, (i < n) & (own % 2 == 0) if FAULTY else i < n)
    elif CASE == "unset_minimum":
        if block == 0:
            least = tl.load(y) if FAULTY else tl.load(x)
            for j in range(n):
                least = tl.minimum(least, tl.load(x + j))
            tl.store(y, least)
    elif CASE == "reads_past_the_end":
        after = tl.load(x + i + 1, i < n if FAULTY else i + 1 < n, 0)
        tl.store(y + i, 2 * own + tl.where(i + 1 < n, after, 0), i < n)
    elif FAULTY and CASE == "past_the_end":
        tl.store(y + i, 2 * own, i <= n)
    elif FAULTY and CASE == "whole_blocks_only":
        tl.store(y + i, 2 * own, i < n // 50 * 50)
    else:
        tl.store(y + i, 2 * own, i < n)
