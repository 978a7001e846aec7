"""What an earlier call left cannot pass, and state that is used rightly does."""

import ctypes
import importlib.util
import os
import time

import numpy as np
import pytest

import hetbench
from hetbench import Benchmark
from in_process import bench_in_process
from support import TOYS, absent, assert_refused, require

ADD = """#include "hetbench.h"
KERNEL void add(GLOBAL const u32 *x, u32 count, GLOBAL u32 *y, GLOBAL u32 *next) {
    for (u32 i = fetch_add(next, 1u); i < count; i = fetch_add(next, 1u)) y[i] = x[i] + 1;
}"""


def rows_of(plugin, **options):
    variants = [name for name in plugin.implementations if name != "reference"]
    run = hetbench.compare(plugin, variants=variants, quick=True, **options)
    return {row.variant: row for row in run.results}


def assert_verdicts(rows, faults):
    for name, row in rows.items():
        assert (row.status == "verified") == (name not in faults), (name, row.reason)
        assert faults.get(name, "") in (row.reason or ""), name


def looked_up():
    plugin = Benchmark("look-up")
    table = np.arange(50.0) ** 2
    plugin.inputs(lambda rng: {"table": table, "keys": rng.integers(50, size=300)})
    plugin.reference(lambda table, keys: table[keys])
    return plugin


def test_setup_is_repeated_only_if_its_state_does_not_serve_the_next_input(tmp_path):
    plugin = looked_up()

    def log(name):
        with (tmp_path / "log").open("a") as stream:
            print(name, file=stream)

    @plugin.variant("cpu", setup=True)
    def reads_the_table(table):
        log("table")
        return lambda keys: table[keys]

    @plugin.variant("cpu", setup=True)
    def reads_the_keys(keys):
        log("keys")
        copy = keys.copy()
        return lambda table: table[copy]

    @plugin.variant("cpu", setup=True)
    def holds_the_keys(keys):
        return lambda table: table[keys]

    def keeping(kept):
        return lambda table, keys: kept.setdefault("answer", table[keys]).copy()

    plugin.variant("cpu", name="keeps", setup=True)(lambda table: keeping({}))
    plugin.variant("cpu", name="sized", setup=True)(lambda keys: keeping({len(keys): None}))
    rows = rows_of(plugin, inputs=3)
    assert_verdicts(rows, {"keeps": "an answer that is kept", "sized": "an answer that is kept"})
    assert rows["reads_the_table"].inputs == 3
    assert [rows[name].inputs for name in ("reads_the_keys", "holds_the_keys")] == [3, 3]
    assert (tmp_path / "log").read_text().split().count("table") == 1
    assert "setup was repeated" in rows["reads_the_keys"].unchecked[0]


@pytest.mark.parametrize("has_second_input", [True, False])
def test_work_in_setup_fails_and_packed_weights_do_not(has_second_input):
    plugin = Benchmark("product")

    @plugin.inputs
    def inputs(seed):
        return {"w": np.random.default_rng(seed * has_second_input).random((9, 9)), "x": np.ones(9)}

    plugin.reference(lambda w, x: w @ x)

    @plugin.variant("cpu", setup=True)
    def packed(w):
        columns = w.T.copy()
        return lambda x: x @ columns

    @plugin.variant("cpu", setup=True)
    def resident(w, x):
        return lambda: w @ x

    @plugin.variant("cpu", setup=True)
    def precomputed(w, x):
        answer = w @ x
        return lambda x: answer + 0 * x

    rows = rows_of(plugin)
    assert_verdicts(rows, dict.fromkeys(["resident", "precomputed"], "follows none of its inputs"))
    assert rows["precomputed"].failure == "ignored input"


def test_an_answer_that_rightly_does_not_move_is_no_ignored_input():
    plugin = Benchmark("length")
    plugin.inputs(lambda: np.arange(9.0))
    plugin.reference(lambda x: np.isfinite(x).sum())
    plugin.variant("cpu", name="same")(lambda x: np.isfinite(x).sum())
    assert_verdicts(rows_of(plugin), {})


@pytest.mark.parametrize("harm", ["abort", "hang", "raise"])
def test_a_right_variant_may_break_on_an_input_that_its_state_does_not_fit(harm, monkeypatch):
    monkeypatch.setattr("hetbench.session.checks.auditing.PATIENCE_SECONDS", 0.5)
    plugin = looked_up()

    @plugin.variant("cpu", setup=True)
    def indexed(keys):
        own = keys.copy()

        def run(table, keys):
            if not np.array_equal(own, keys):
                {"abort": os.abort, "hang": lambda: time.sleep(999), "raise": lambda: 1 / 0}[harm]()
            return table[keys]

        return run

    (row,) = rows_of(plugin).values()
    assert (row.status, row.inputs) == ("verified", 2), row.reason
    assert "its state serves only the input" in row.unchecked[-1]


def test_what_calls_leave_in_a_state_is_not_taken_for_packed_weights():
    plugin = Benchmark("relu")
    plugin.inputs(lambda rng: rng.standard_normal(99))
    plugin.reference(lambda x: np.maximum(x, 0))

    @plugin.variant("cpu", setup=True)
    def unreset():
        y = np.zeros(99)
        return lambda x: np.maximum(x, y, out=y).copy()

    assert_verdicts(rows_of(plugin), {"unreset": "not reset"})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_running_minimum_fails_whichever_input_has_the_smaller(sign):
    plugin, least = Benchmark("least"), [np.inf]
    plugin.inputs(lambda seed: np.array([sign * seed + 5.0, 9]))
    plugin.reference(lambda x: x.min())
    plugin.variant("cpu", name="unreset")(lambda x: least.append(x.min()) or min(least))
    assert_verdicts(rows_of(plugin), {"unreset": "not reset"})


def test_a_slow_new_input_gets_a_warning():
    plugin, answers = looked_up(), {}

    @plugin.variant("cpu")
    def memoised(table, keys):
        if keys.tobytes() not in answers:
            time.sleep(0.3)
        return answers.setdefault(keys.tobytes(), table[keys]).copy()

    (warning,) = rows_of(plugin)["memoised"].warnings
    assert "as long as a repeated one" in warning


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_output_from_setup_is_reset_even_with_no_second_input(backend):
    require(backend)
    plugin = Benchmark("resident")
    plugin.inputs(lambda: np.arange(100, dtype=np.uint32))
    plugin.reference(lambda x: np.append(x[:60] + 1, np.full(40, 7, np.uint32)))

    def resident(x, device, is_stuck):
        program, on_device = device.compile_source(ADD), device.empty(100, x.dtype)
        y, counter = device.upload(np.full(100, 7, np.uint32)), device.zeros(1, np.uint32)

        def run(x):
            device.upload(x, into=on_device)
            own = counter if is_stuck else device.zeros(1, np.uint32)
            device.launch(program, "add", on_device, np.uint32(60), y, own, threads=8, block=8)
            return device.download(y)

        return run

    plugin.variant(backend, name="right", setup=True)(lambda x, device: resident(x, device, False))
    plugin.variant(backend, name="stuck", setup=True)(lambda x, device: resident(x, device, True))
    rows = rows_of(plugin)
    assert_verdicts(rows, {"stuck": "output that an earlier call left"})
    assert (rows["right"].inputs, "same problem" in rows["right"].unchecked[0]) == (1, True)
    assert "right: no second input" in str(hetbench.Run(list(rows.values()), {}))


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_librarys_new_arrays_are_poisoned_and_guarded(library):
    if not importlib.util.find_spec(library):
        absent(f"{library} is not installed")
    plugin, arrays = Benchmark("relu"), None if library == "numpy" else library
    plugin.inputs(lambda rng: rng.standard_normal(50_000))
    plugin.reference(lambda x: np.maximum(x, 0))

    def relu(x, make, overrun=0):
        y = getattr(__import__(library), make)(len(x), dtype=x.dtype)
        y[x > 0] = x[x > 0]
        is_ours = y.base is not None if library == "numpy" else not y.untyped_storage().resizable()
        address = y.ctypes.data if library == "numpy" else y.data_ptr()
        ctypes.memset(address + 8 * len(x), 0, overrun * is_ours)  # or it would damage the heap
        return y + 0

    for name, arguments in {"right": ["zeros"], "unset": ["empty"], "over": ["zeros", 8]}.items():
        plugin.variant("cpu", name=name, arrays=arrays)(lambda x, *, own=arguments: relu(x, *own))

    @plugin.variant("cpu", arrays=arrays)
    def resizes(x):
        y = __import__(library).zeros(1, dtype=x.dtype)
        y.resize(len(x), refcheck=False) if library == "numpy" else y.resize_(len(x))
        y[:] = x.clip(0)
        return y

    @plugin.variant("cpu", arrays=arrays, setup=True)
    def resizes_its_state():
        y = __import__(library).zeros(1)
        return lambda x: (library == "torch" and y.resize_(len(x)), x.clip(0))[1]

    faults = {"unset": "left unwritten", "over": "8 bytes past the end of the array from "}
    assert_verdicts(rows_of(plugin), faults)


@pytest.mark.parametrize("has_own_verify", [False, True])
def test_a_cast_shows_in_the_error_and_the_share_of_the_tolerance(has_own_verify):
    plugin = Benchmark("cast", rtol=0, atol=1e-3)
    plugin.inputs(lambda rng: rng.random(5000, np.float32) + 1)
    plugin.reference(lambda x: x + 0)
    plugin.variant("cpu", name="half")(lambda x: x.astype(np.float16).astype(np.float32))
    if has_own_verify:
        plugin.verify(
            lambda expected, actual: np.testing.assert_allclose(actual, expected, 0, 1e-3)
        )
    (row,) = (run := hetbench.compare(plugin, variants=["half"], quick=True)).results
    assert row.largest_error == pytest.approx(2**-11, rel=0.01)
    assert row.tolerance_share == pytest.approx(2**-11 / 1e-3, rel=0.06)
    assert "4.9e-04" in str(run) and not row.warnings


@pytest.mark.parametrize(
    ("reference", "inputs", "phrase"),
    [
        (lambda x: x.mean(), 2, "cannot tell one input's answer from another's"),
        (lambda x: x.reshape(4, -1).mean(axis=1), 1, "accepts a constant for all of 'output'"),
        (lambda x: {"y": 2 * x, "mean": x.mean()}, 2, "accepts another answer for all of 'mean'"),
        (lambda x: np.zeros(3, int), 2, "exactly the same answer"),
    ],
)
def test_an_input_that_proves_nothing_gets_other_values_or_a_warning(reference, inputs, phrase):
    for is_fixed in (True, False):
        plugin = Benchmark("mean", rtol=0.01, domains={"x": hetbench.Domain(fixed=is_fixed)})
        plugin.inputs(lambda rng: {"x": rng.random(10**6) + 0.001})
        plugin.reference(reference)
        plugin.variant("cpu", name="same")(reference)
        row = rows_of(plugin, inputs=inputs)["same"]
        assert (row.inputs == inputs) == is_fixed
        assert (phrase in " ".join(row.warnings)) == (is_fixed or "exactly" in phrase)


def test_inputs_must_be_positive():
    done = bench_in_process("compare", "--plugin", TOYS / "faulty.py", "--inputs=0")
    assert_refused(done, "inputs must be at least 1")


def test_a_state_that_holds_no_input_must_serve_an_input_of_another_size():
    plugin = Benchmark("ragged")
    plugin.inputs(lambda rng, seed: rng.random(50 + seed) + seed % 2)
    plugin.reference(lambda x: x.min())
    plugin.variant("cpu", name="sized", setup=True)(lambda x: len(x) and (lambda x: x.min()))

    @plugin.variant("cpu", setup=True)
    def unreset():
        seen = []
        return lambda x: seen.append(x.min()) or min(seen)

    rows = rows_of(plugin)
    assert_verdicts(rows, {"unreset": "not reset"})
    assert (rows["sized"].inputs, rows["sized"].unchecked) == (2, ())


def test_an_ordinary_wrong_answer_is_not_called_unwritten():
    plugin = Benchmark("compare")
    plugin.inputs(lambda rng: rng.integers(3, size=99, dtype=np.uint32))
    plugin.reference(lambda x: {"is_large": x > 1, "next": x + 1})
    plugin.variant("cpu", name="flags")(lambda x: {"is_large": x >= 1, "next": x + 1})
    plugin.variant("cpu", name="zeros")(lambda x: {"is_large": x > 1, "next": np.zeros_like(x) + x})
    assert [row.reason.count("unwritten") for row in rows_of(plugin).values()] == [0, 0]


def test_a_prepare_that_writes_its_input_to_one_file_gets_no_second_input(tmp_path):
    plugin, file = Benchmark("parse"), tmp_path / "numbers.txt"
    plugin.inputs(lambda rng, n=9: np.savetxt(file, rng.random(n)) or {"path": str(file)})
    plugin.reference(lambda path: np.loadtxt(path))
    plugin.variant("cpu", name="same")(lambda path: np.loadtxt(path))
    (row,) = rows_of(plugin).values()
    assert (row.status, "no second input" in row.unchecked[0]) == ("verified", True)
    assert hetbench.check(plugin).ok
