"""Inputs that a library makes, and that stay where they are with the reference's answer."""

import dataclasses
import os
import textwrap
import time
from types import SimpleNamespace

import numpy as np
import pytest

import hetbench
from hetbench import Benchmark, InputError, PluginError
from hetbench.devices.info import cpu_info
from hetbench.session import plan
from hetbench.session.trial import UntilSampled
from hetbench.worker.sampling import THOROUGH
from support import bench, require, shared
from toys.resident import assert_fails, assert_verified, home, require_library

SCALE = """#include "hetbench.h"
KERNEL void scale(GLOBAL const float *x, u32 n, GLOBAL float *y) {
    u32 i = thread_in_grid();
    if (i < n) y[i] = 2 * x[i] + 1;
}"""


def affine(library, **declared):
    require_library(library)
    benchmark = Benchmark("affine", arrays=library, **declared)

    @benchmark.inputs
    def inputs(seed, n=1000):
        if library == "jax":
            import jax

            return {"x": jax.random.normal(jax.random.key(seed), (n, 3))}
        module = __import__(library)
        x = module.randn(n, 3) if library == "torch" else module.random.randn(n, 3)
        return {"x": x if library == "torch" else x.astype("float32")}

    benchmark.reference(lambda x: 2 * x + 1)
    return benchmark


def kernel(x, device):
    y = device.empty(x.shape, x.dtype)
    arguments = device.upload(x), np.uint32(x.size), y
    device.launch(device.compile_source(SCALE), "scale", *arguments, threads=x.size, block=64)
    return y


@pytest.mark.parametrize("library", ["torch", "jax", "cupy"])
def test_a_variant_is_timed_where_the_inputs_are_with_no_transfers(session, library):
    task = session.load(affine(library))
    row = task.add(lambda x: x + x + 1).sample(quick=True)
    assert (row.status, row.device, row.inputs_device) == ("verified", home(), home()), row.reason
    assert (row.seconds["upload"], row.seconds["download"], row.inputs) == (0, 0, 2)
    assert 0 < row.kernel <= row.total
    assert_fails(task, lambda x: 2 * x + 1.01, "wrong answer", "3,000 of 3,000 elements")
    assert not list(task.prepared.inputs.folder.rglob("*.np?")), "no array is saved"


@pytest.mark.parametrize("library", ["torch", "jax", "cupy"])
@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_a_kernel_gets_buffers_and_returns_one(session, library, backend):
    require(backend)
    row = session.load(affine(library)).add(kernel, backend, arrays="buffers").sample(quick=True)
    assert (row.status, list(row.kernels or ())) == ("verified", ["scale"]), row.reason
    assert (row.seconds["upload"], row.seconds["download"]) == (0, 0)


@pytest.mark.parametrize(
    ("library", "backend", "arrays"),
    [
        ("torch", "cpu", "numpy"),
        ("torch", "auto", "jax"),
        ("jax", "auto", "torch"),
        ("jax", "cpu", "jax"),
        ("torch", "cpu", "torch"),
        ("torch", "cuda", "cupy"),
        ("cupy", "cuda", "torch"),
    ],
)
def test_inputs_reach_a_variant_of_any_library(session, library, backend, arrays):
    require_library(arrays)
    task = session.load(affine(library))
    assert_verified(task, lambda x: x + x + 1, backend, arrays=arrays)
    assert_fails(task, lambda x: x + x, "wrong answer", backend=backend, arrays=arrays)


def test_the_reference_may_stay_on_the_cpu_or_have_a_setup(session):
    plain, prepared = affine("torch"), affine("torch")
    del plain.implementations["reference"], prepared.implementations["reference"]
    plain.reference(arrays="numpy")(lambda x: 2 * x.astype(np.float64) + 1)
    prepared.reference(setup=True)(lambda: lambda x: 2 * x + 1)
    for benchmark, device in ((plain, "cpu"), (prepared, home())):
        task = session.load(benchmark)
        assert task.add("reference").sample(quick=True).device == device
        assert_verified(task, lambda x: x + x + 1)
        assert_fails(task, lambda x: x + x, "wrong answer")


def test_mistakes_with_memory_are_caught(session):
    task, kept = session.load(affine("torch")), {}

    def unwritten(x):
        y = x.new_empty(x.shape)
        y[:-1] = 2 * x[:-1] + 1
        return y

    def beside_input(x):
        import ctypes

        past = x.data_ptr() + x.nbytes
        if x.is_cuda:
            ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2(ctypes.c_void_p(past), 1, ctypes.c_size_t(4))
        else:
            ctypes.memset(past, 1, 4)
        return 2 * x + 1

    def in_setup(x):
        y = 2 * x + 1
        return lambda: y.clone()

    assert_fails(task, unwritten, "wrong answer", "first at [999, 0]")
    assert_fails(task, beside_input, "stray write", "past the end of the input 'x'")
    assert_fails(task, lambda x: x.mul_(2).add(1), "changed input", "writes=")
    assert_fails(task, lambda x: kept.setdefault(0, 2 * x + 1), "wrong answer", "on call 2")
    assert_fails(task, lambda x: kept.setdefault(0, 2 * x + 1).clone(), "ignored input")
    assert_fails(task, in_setup, "ignored input", setup=True)


def test_a_write_to_the_expected_answer_is_noticed(session):
    def overwrites(x):
        import gc

        (gate,) = (own for own in gc.get_objects() if type(own).__name__ == "ResidentGate")
        gate.expected["output"].copy_(x)
        return x.clone()

    assert_fails(session.load(affine("torch")), overwrites, "stray write", "reference's answer")


def test_strides_reach_the_variant_and_a_view_is_no_answer_for_free(session):
    benchmark = Benchmark("strided", arrays="torch")
    benchmark.inputs(lambda: {"x": __import__("torch").randn(64, 48)[::2].T})
    benchmark.reference(lambda x: x)
    task = session.load(benchmark)
    assert_verified(task, lambda x: x if x.stride() == (1, 96) else None)
    assert_fails(task, lambda x: x.as_strided(x.shape, (32, 1)), "wrong answer")


def test_an_input_that_proves_nothing_gets_other_values(session):
    benchmark = Benchmark("relu", arrays="torch")
    benchmark.inputs(lambda: {"x": __import__("torch").rand(500)})
    benchmark.reference(lambda x: x.relu())
    task = session.load(benchmark)
    assert assert_verified(task, lambda x: x.clamp(min=0)).inputs > 2
    assert_fails(task, lambda x: x.clone(), "wrong answer", "x=negated")


def test_values_that_the_reference_cannot_take_are_skipped(few_sizes):
    benchmark = Benchmark("root", arrays="torch")
    benchmark.inputs(lambda n=50: {"x": __import__("torch").rand(n) + 1})

    @benchmark.reference
    def reference(x):
        assert x.max() < 20
        return x.sqrt()

    benchmark.variant(name="power")(lambda x: x.abs().clamp(max=25) ** 0.5)
    benchmark.variant(name="pairs")(lambda x: x[: len(x) // 2 * 2].sqrt())
    report = hetbench.check(benchmark)
    assert [(own.variant, own.check) for own in report.failures] == [("pairs", "variant")], report
    assert "right on 3 inputs with other values; 4 do not apply" in str(report)


def test_a_failing_reference_or_inputs_function_is_blamed(session):
    broken = affine("torch")
    broken.implementations["reference"] = broken.implementations["reference"]._replace(
        function=lambda x: x.add_(1)
    )
    assert_fails(session.load(broken), lambda x: x + 1, "reference failed", "changed its input")
    broken.inputs(lambda: 1 / 0)
    with pytest.raises(PluginError, match="ZeroDivisionError"):
        session.load(broken)


def test_what_does_not_fit_is_refused_with_its_sizes(session):
    task = session.load(affine("torch"))
    assert_fails(task, lambda x: x.new_empty(1 << 50), "out of memory", "12,000 bytes (x 12,000)")
    with pytest.raises(InputError, match=r"bytes|GiB"):
        session.load(affine("torch"), params={"n": 1 << 50})


def test_large_problems_are_held_one_at_a_time(tmp_path):
    (file := tmp_path / "large.py").write_text(
        textwrap.dedent("""
        import gc, torch, hetbench
        from hetbench.worker.checks import resident_gate

        resident_gate.SPARE_PROBLEMS = 1e18  # so that any problem is large
        product = hetbench.Benchmark("product", arrays="torch")
        product.inputs(lambda: {"a": torch.randn(40, 900), "b": torch.randn(900, 40)})
        product.reference(lambda a, b: (a.double() @ b.double()).to(a.dtype))

        @product.variant
        def right(a, b):
            feeds = [own for own in gc.get_objects() if type(own).__name__ == "ResidentFeed"]
            assert sum(feed.is_loaded for feed in feeds) == 1
            return a @ b

        product.variant(name="short")(lambda a, b: a[:, 1:] @ b[1:])
        """)
    )
    rows = hetbench.compare(file, verify_only=True, inputs=3).results
    assert [(row.status, row.inputs) for row in rows[1:]] == [("verified", 3), ("wrong", None)], (
        rows
    )


def test_later_processes_know_a_verified_answer_and_still_catch_another(session, tmp_path):
    benchmark, log = affine("torch"), tmp_path / "log"

    @benchmark.verify
    def verify(expected, actual):
        log.write_text("called")
        assert (expected == actual).all()

    candidate = session.load(benchmark).add(lambda x: 2 * x + 1 + (tmp_path / "spoil").exists())
    candidate.sample(quick=True)
    log.unlink()
    assert (candidate.sample(quick=True).status, log.exists()) == ("verified", False)
    (tmp_path / "spoil").touch()
    assert candidate.sample(quick=True).status == "wrong"


def test_one_calibration_serves_the_later_variants_that_are_well_within_it(session, tmp_path):
    torch, log = pytest.importorskip("torch"), tmp_path / "calibrated"
    benchmark = Benchmark("product", arrays="torch")
    benchmark.inputs(lambda: {"a": torch.randn(128, 256), "b": torch.randn(256, 128)})

    @benchmark.reference
    def product(a, b):
        if a.dtype == torch.float64:
            log.touch()
        return a @ b

    def verdict_and_calibration(variant):
        log.unlink(missing_ok=True)
        return task.add(variant).verify().status, log.exists()

    def in_two_parts(a, b):
        return a[:, :100] @ b[:100] + a[:, 100:] @ b[100:]

    with session.load(benchmark) as task:
        assert verdict_and_calibration(in_two_parts) == ("verified", True)
        assert verdict_and_calibration(lambda a, b: a.flip(1) @ b.flip(0)) == ("verified", False)
        assert verdict_and_calibration(lambda a, b: a.half().float() @ b) == ("wrong", True)


def test_the_timeout_is_for_each_call_of_a_calibration():
    torch = pytest.importorskip("torch")
    benchmark = Benchmark("product", arrays="torch")
    benchmark.inputs(lambda: {"a": torch.randn(128, 256), "b": torch.randn(256, 128)})
    benchmark.reference(lambda a, b: time.sleep(1 if a.dtype == torch.float64 else 0) or a @ b)
    with hetbench.Session(timeout=5, threads=1) as session:
        task = session.load(benchmark, inputs=1)
        assert_verified(task, lambda a, b: a.flip(1) @ b.flip(0))


def test_a_brisk_run_hands_each_of_the_references_processes_to_one_variant(tmp_path):
    benchmark, log = affine("torch"), tmp_path / "log"

    @benchmark.variant()
    def logged(x, n):
        with log.open("a") as lines:
            print(os.getpid(), file=lines)
        return 2 * x + 1 if n == 10 else x

    verified = tmp_path / "verified"

    @benchmark.verify
    def verify(expected, actual):
        with verified.open("a") as lines:
            print(os.getpid(), file=lines)
        assert (expected == actual).all()

    run = hetbench.compare(benchmark, brisk=True, baseline="reference", params={"n": [11, 10]})
    assert [row.status for row in run.results] == ["verified", "wrong", "verified", "verified"]
    reference, variant = run.results[2:]
    assert run.speedup_interval(variant, reference) and reference.threads == variant.threads
    variants_processes, all_processes = (set(f.read_text().split()) for f in (log, verified))
    # The wrong variant leaves one of the first problem's two unused, and no later problem gets it.
    assert (len(variants_processes), len(all_processes)) == (3, 4)


def test_a_reference_on_a_gpu_gets_one_process_unless_it_is_the_baseline():
    gpu = dataclasses.replace(cpu_info(), is_gpu=True)
    reference = hetbench.Variant("reference", "auto", arrays="torch")
    cases = [plan.Case(reference, gpu), plan.Case(reference, cpu_info())]
    for baseline, briefs in ((None, [True, False]), ("reference", [False, False])):
        request = SimpleNamespace(baseline=baseline, named=[], rule=UntilSampled(THOROUGH))
        assert [case.is_brief for case in plan.with_brief_reference(cases, request)] == briefs


def test_a_run_resumes_and_its_rows_pair(tmp_path):
    benchmark = affine("torch")
    benchmark.variant(name="sum")(lambda x: x + x + 1)
    first = hetbench.compare(benchmark, quick=True, json=tmp_path / "run.json")
    again = hetbench.compare(benchmark, quick=True, resume=tmp_path / "run.json")
    assert first.ok
    assert [row.total for row in again.results] == [row.total for row in first.results]
    other = hetbench.compare(benchmark, variants=["sum"], verify_only=True, seed=1)
    assert other.results[0].input_digest != first.results[0].input_digest


def test_a_variable_that_the_plugin_sets_reaches_its_library(tmp_path):
    (file := tmp_path / "wide.py").write_text(
        textwrap.dedent("""
        import os
        os.environ["JAX_ENABLE_X64"] = "1"
        import jax, hetbench

        wide = hetbench.Benchmark("wide", arrays="jax")
        wide.inputs(lambda seed: {"x": jax.random.normal(jax.random.key(seed), (9,))})
        wide.reference(lambda x: -x)
        wide.variant(name="same")(lambda x: 0 - x if x.dtype == "float64" else None)
        """)
    )
    done = bench("compare", "--plugin", file, "--verify-only")
    assert done.returncode == 0, done.stdout + done.stderr


MISTAKES = """
import dataclasses, sys
sys.path.insert(0, {folder!r})
import hetbench, mistakes
from mistakes import prepare, run_kernel, setup, verify

@hetbench.hookimpl
def describe():
    return dataclasses.replace(mistakes.describe(), arrays="torch")
"""


@pytest.fixture
def mistakes(tmp_path):
    folder = str(shared("inputs/kernels"))
    (file := tmp_path / "resident_mistakes.py").write_text(MISTAKES.format(folder=folder))
    return file


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_the_shared_mistakes_are_still_caught(session, mistakes, backend):
    require(backend)
    for case, kind in {
        "past_the_end": "stray write",
        "unwritten_flags": "wrong answer",
        "unset_minimum": "wrong answer",
        "counter_not_reset": "wrong answer",
        "kept_answer": "ignored input",
    }.items():
        task = session.load(mistakes, params={"case": case})
        rows = [task.add(f"{side}_{backend}").verify() for side in ("right", "faulty")]
        assert [row.failure for row in rows] == [None, kind], (case, rows)


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
@pytest.mark.parametrize("case", ["whole_blocks_only", "reads_past_the_end", "missing_barrier"])
def test_check_still_catches_the_shared_mistakes(mistakes, few_sizes, backend, case):
    require(backend)
    report = hetbench.check(mistakes, params={"case": case}, variants=[f"faulty_{backend}"])
    assert [own.variant for own in report.failures] == [f"faulty_{backend}"], report
