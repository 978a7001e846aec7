"""The reference, CPU and device implementations of bwa's unstable introsort."""

import numba
import numpy as np
import pytest
from numba.typed import List

from align_bwamem.common.introsort import _comb_sort, introsort, make_stack
from align_bwamem.gpu.program import KERNELS
from align_bwamem.reference.introsort import MAX_UNSORTED, comb_sort, introsort_order


def by_reference(weights):
    return list(introsort_order(List([-int(weight) for weight in weights])))


def arrays():
    random = np.random.default_rng(0)
    for size in [*range(1, 40), 100, 500, 3000]:
        weights = random.integers(random.choice([2, 10, 1000]), size=size)
        yield from (weights, np.sort(weights), np.sort(weights)[::-1])  # these reach the comb sort
    # Few orders need the comb sort to repeat its last pass, as these do.
    yield from (np.random.default_rng(seed).permutation(size) for seed, size in [(9, 36), (10, 39)])


@pytest.mark.parametrize(
    ("weights", "order"),
    [
        ([1] * 3, "0 2 1"),
        ([1] * 5, "0 3 4 1 2"),
        ([1] * 20, "0 18 17 16 15 14 13 12 11 10 19 8 7 6 5 4 3 2 1 9"),
        ([5, 9, 5, 7, 9, 5, 7, 9], "7 4 1 3 6 0 5 2"),
    ],
)
def test_known_orders(weights, order):
    assert by_reference(weights) == list(map(int, order.split()))


def test_cpu():
    for weights in arrays():
        entries = weights << 32 | np.arange(len(weights))
        introsort(entries, None, make_stack())
        assert (entries & 0xFFFFFFFF).tolist() == by_reference(weights)


def test_by_two_keys():
    for weights in arrays():
        order, keys = np.arange(len(weights)), np.stack(np.divmod(-weights, 3), 1)
        introsort(order, keys, make_stack())
        assert order.tolist() == by_reference(weights)


def by_comb_sort(weights):
    """The comb sort alone: the sorted inputs that reach it through introsort need few swaps."""
    items = List([(-weight, index) for index, weight in enumerate(weights.tolist())])
    comb_sort(items, 0, len(items) - 1)
    return [index for _, index in items]


def test_the_cpus_comb_sort():
    sort = numba.njit(lambda entries: _comb_sort(entries, None))  # Python cannot call it
    for weights in (weights for weights in arrays() if len(weights) > MAX_UNSORTED):
        entries = weights << 32 | np.arange(len(weights))
        sort(entries)
        assert (entries & 0xFFFFFFFF).tolist() == by_comb_sort(weights)


@pytest.mark.parametrize(
    ("function", "order_of"), [("introsort", by_reference), ("comb_sort", by_comb_sort)]
)
def test_on_a_device(accelerator, tmp_path, function, order_of):
    kernel = f"KERNEL void sort(GLOBAL WeightedChain *entries, u32 n) {{ {function}(entries, n); }}"
    (tmp_path / "sort.h").write_text(f'#include "{KERNELS}/introsort.h"\n{kernel}\n')
    program = accelerator.compile(tmp_path / "sort.h")
    for weights in arrays():
        count = len(weights)
        entries = accelerator.upload(np.stack([np.arange(count), weights], 1).astype(np.uint32))
        accelerator.launch(program, "sort", entries, np.uint32(count), threads=1, block=1)
        assert accelerator.download(entries)[:, 0].tolist() == order_of(weights)
