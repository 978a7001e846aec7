"""Variants and references that write their inputs, with those on the host or on the device."""

import numpy as np
import pytest

import hetbench
from hetbench import Benchmark, PluginError
from support import require
from toys.resident import assert_fails, assert_verified

# The library of the inputs, and the variant's back end and library.
PLACES = [(None, "cpu", None), (None, "auto", "torch"), ("torch", "auto", "torch")]
APPEND = """#include "hetbench.h"
KERNEL void append(GLOBAL float *cache, GLOBAL const float *row, u32 start) {
    cache[start + thread_in_grid()] = row[thread_in_grid()];
}"""


def cache_benchmark(arrays, *, in_place=True):
    benchmark = Benchmark("append", arrays=arrays)

    @benchmark.inputs
    def inputs(rng):
        values = rng.standard_normal((301, 64), np.float32)
        return {"cache": values[1:], "row": values[0]}

    def append(cache, row):
        cache[7] = row

    def appended(cache, row):
        append(new := cache + 0, row)
        return new

    benchmark.reference(writes=["cache"] if in_place else [])(append if in_place else appended)
    return benchmark


@pytest.mark.parametrize(("inputs", "backend", "arrays"), [*PLACES, ("torch", "cpu", "numpy")])
def test_a_written_input_is_restored_and_verified_whole(session, inputs, backend, arrays):
    task = session.load(cache_benchmark(inputs))
    place = {"backend": backend, "arrays": arrays, "writes": ["cache"]}

    def accumulating(cache, row):  # which is right only if each call starts from the same cache
        assert (cache[7] != row).any()
        cache[7] = row
        return cache

    def also_elsewhere(cache, row):
        cache[7] = row
        cache[299, 63] *= 1 + 2**-22

    def also_the_row(cache, row):
        cache[7] = row
        row[0] = 0

    assert task.add(accumulating, **place).sample(quick=True).status == "verified"
    assert_fails(task, also_elsewhere, "wrong answer", "[299, 63]", **place)
    assert_fails(task, lambda cache, row: None, "wrong answer", "of cache", **place)
    assert_fails(task, also_the_row, "changed input", **place)
    assert_fails(task, accumulating, "changed input", "writes=", backend=backend, arrays=arrays)


@pytest.mark.parametrize(("inputs", "backend", "arrays"), PLACES)
@pytest.mark.parametrize("in_place", [False, True])
def test_either_side_may_return_what_the_other_writes(session, inputs, backend, arrays, in_place):
    task = session.load(cache_benchmark(inputs, in_place=in_place))

    def write(cache, row):
        cache[7] = row

    def write_and_return(cache, row):
        write(cache, row)
        return cache

    assert_verified(task, write, backend, arrays=arrays, writes="cache")
    assert_verified(task, write_and_return, backend, arrays=arrays, writes="cache")
    assert_verified(
        task, lambda cache, row: write_and_return(cache + 0, row), backend, arrays=arrays
    )
    assert_fails(task, lambda cache: cache + 0, "wrong answer", backend=backend, arrays=arrays)


LED = """
import sys, torch, hetbench
from hetbench.worker import measuring

measuring.SHORT_CALL_SECONDS = 60
toy = hetbench.Benchmark("toy", arrays="torch")
toy.inputs(lambda: {"x": torch.randn(50)})
toy.reference(lambda x: x + 1)

def is_lead():
    frame = sys._getframe()
    while frame.f_code.co_name != "_run_each":
        frame = frame.f_back
    return frame.f_locals["feed"] is not frame.f_locals["feeds"][-1]

toy.variant(name="right", writes=["x"])(lambda x: x.add_(1))
toy.variant(name="wrong_as_lead", writes=["x"])(lambda x: x.add_(1 + is_lead()))

@toy.variant(setup=True)
def one_output(x):
    y, leads = torch.empty_like(x), []

    def call(x):
        leads.append(is_lead())
        assert sum(leads) < 2, "a lead would hide a call that writes nothing"
        return torch.add(x, 1, out=y)

    return call
"""


def test_a_short_call_follows_another_that_has_its_own_input_and_is_verified(tmp_path):
    (file := tmp_path / "led.py").write_text(LED)
    rows = hetbench.compare(file, quick=True).results
    assert [row.status for row in rows] == ["verified", "verified", "wrong", "verified"], rows


def test_jax_returns_the_new_array(session):
    task = session.load(cache_benchmark("torch"))
    assert_verified(task, lambda cache, row: {"cache": cache.at[7].set(row)}, arrays="jax")
    with pytest.raises(PluginError, match="cannot write JAX's arrays"):
        task.add(lambda cache: cache, arrays="jax", writes=["cache"])


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_a_kernel_writes_a_buffer_in_place(session, backend):
    require(backend)

    def at(start):
        def append(cache, row, device):
            program = device.compile_source(APPEND)
            device.launch(program, "append", cache, row, np.uint32(start), threads=64, block=64)

        return append

    task = session.load(cache_benchmark("torch"))
    place = {"backend": backend, "arrays": "buffers", "writes": ["cache"]}
    assert_verified(task, at(7 * 64), **place)
    assert_fails(task, at(8 * 64), "wrong answer", **place)
    assert_fails(task, at(300 * 64), "stray write", "past the end of", **place)


@pytest.mark.parametrize(("inputs", "backend", "arrays"), PLACES)
def test_an_output_buffer_is_poisoned_first(session, inputs, backend, arrays):
    benchmark = Benchmark("relu", arrays=inputs, buffers=["out"])
    benchmark.inputs(lambda rng: {"x": rng.standard_normal(500), "out": np.empty(500)})
    benchmark.reference(lambda x: x.clip(min=0))
    task = session.load(benchmark)

    def whole(x, out):
        out[:] = x.clip(min=0)

    def counts_on_zeros(x, out):
        out[x > 0] = x[x > 0]

    assert assert_verified(task, whole, backend, arrays=arrays).inputs == 2
    assert_fails(task, counts_on_zeros, "wrong answer", "left unwritten", backend, arrays=arrays)


def test_a_strided_input_is_written_through_its_strides(session):
    for inputs, backend, arrays in PLACES:
        benchmark = Benchmark("double", arrays=inputs)
        benchmark.inputs(lambda rng: {"x": rng.standard_normal((40, 30))[::2].T})
        benchmark.reference(lambda x: 2 * x)
        task = session.load(benchmark)
        assert_verified(task, lambda x: x.__imul__(2), backend, arrays=arrays, writes=["x"])


def test_an_unknown_name_is_refused(session):
    task = session.load(cache_benchmark(None))
    place = {"backend": "cpu", "writes": ["cash"]}
    assert_fails(task, lambda cache: None, "broken contract", "choose from: cache, row", **place)


def test_check_and_runner_take_a_reference_that_writes():
    benchmark = cache_benchmark(None)
    benchmark.variant("cpu", name="put", writes=["cache"])(
        lambda cache, row: cache.__setitem__(7, row)
    )
    report = hetbench.check(benchmark)
    assert report.ok, report
    problem = hetbench.Problem({"cache": np.zeros((9, 2)), "row": np.ones(2)}, 1)
    assert hetbench.Runner(benchmark).run(problem)["cache"].sum() == 2
    assert not problem.arrays["cache"].any()
