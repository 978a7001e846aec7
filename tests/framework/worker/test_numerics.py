"""The default tolerance, strides and other values, through sessions and `check`."""

import runpy
import shlex

import ml_dtypes
import numpy as np
import pytest

import hetbench
from hetbench import Benchmark, Domain, Indexes, Output, Quantised
from hetbench.session.checks.other_values import try_values
from in_process import bench_in_process
from support import TOYS, assert_refused, require, shared

pytest.importorskip("torch")
OPERATIONS = runpy.run_path(TOYS / "operations.py")


@pytest.fixture(scope="module")
def session():
    with hetbench.Session() as session:
        yield session


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        require("cuda")
    return request.param


def values_py():
    return shared("inputs/kernels/values.py")


def other_values(session, task, name):
    """The failures on other values, as `check` finds them, without its other checks."""
    row = (candidate := task.add(name)).verify()
    assert row.status == "verified", row.reason
    inputs, trial = task.prepared.inputs, candidate.trial
    found = try_values(
        session.pool, inputs, trial, inputs.variations, trial.evidence.audit.precision
    )
    return {str(values): str(own) for values, own in found if isinstance(own, Exception)}


@pytest.mark.parametrize(
    ("case", "phrase"),
    [
        ("sliced", "everywhere"),
        ("transposed", "everywhere"),
        ("never_negative", "with other values (input 1=negated)"),
        ("tiny_step", "more than rounding explains"),
        ("small_rows", "the last 19 rows"),
    ],
)
def test_what_one_input_hid_is_caught_with_no_blame_on_kept_state(session, backend, case, phrase):
    _, right, faulty = runpy.run_path(values_py())["CASES"][case]
    with session.load(values_py(), params={"case": case}) as task:
        rows = [
            task.add(lambda *given, own=own: own(*given), backend, arrays="torch").verify()
            for own in (right, faulty)
        ]
    assert (rows[0].status, rows[0].warnings, rows[1].status) == ("verified", (), "wrong")
    assert phrase in rows[1].reason and "kept" not in rows[1].reason


@pytest.mark.parametrize(
    ("case", "values"),
    [
        ("overflow", "input 1=large"),
        ("large_mean", "input 1=large_mean"),
        ("zero_row", "input 1=zero_rows"),
        ("weights_of_one", "input 2=random"),
    ],
)
def test_other_values_show_a_fault(session, case, values):
    with session.load(values_py(), params={"case": case}) as task:
        assert other_values(session, task, "right") == {}
        assert values in other_values(session, task, "faulty")


def test_a_declared_type_catches_a_narrow_answer(session, tmp_path):
    declared = 'Benchmark("values", outputs={"output": hetbench.Output(torch.float32)})'
    (path := tmp_path / "declared.py").write_text(
        values_py().read_text().replace('Benchmark("values")', declared)
    )
    with session.load(path, params={"case": "narrow_answer"}) as task:
        assert task.add("right").verify().status == "verified"
        assert "bfloat16, and is declared as float32" in task.add("faulty").verify().reason


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("rotary", {}),
        ("rotary", {"dtype": "f4"}),
        ("routing", {"outputs": {"experts": Indexes("scores")}}),
        ("quantising", {"outputs": {"q": Quantised()}}),
        *((name, {}) for name in ("fourier", "solving", "convolution", "scaled_product")),
        *((name, {}) for name in ("softplus", "distances", "histogram", "recurrence")),
        ("cross_entropy", {}),
    ],
)
def test_an_operation_passes_when_right_and_not_with_an_honest_mistake(session, name, arguments):
    with session.load(OPERATIONS[name](**arguments), inputs=1) as task:
        assert other_values(session, task, "right") == {}
        is_caught = task.add("mistaken").verify().status == "wrong"
        assert is_caught or other_values(session, task, "mistaken")


def test_a_failure_prints_a_command_that_repeats_it_and_a_line_that_excuses_it(tmp_path):
    text = """import hetbench, numpy as np
p = hetbench.Benchmark("p", equal_nan=True, )
p.inputs(lambda rng: {"x": rng.standard_normal(500, "f4")})
p.reference(lambda x: np.maximum(x, 0))
p.variant("cpu", name="drops_nan")(lambda x: np.fmax(x, 0))
"""
    (path := tmp_path / "p.py").write_text(text)
    (failure,) = hetbench.check(path).failures
    _, line, command = (own.partition(": ")[2] for own in failure.message.splitlines())
    done = bench_in_process(*shlex.split(command)[1:])
    assert done.returncode == 1 and "x=nan" in done.stdout
    assert_refused(bench_in_process("check", "--plugin", path, "--values", "y=nan"), "x=nan")
    (path := tmp_path / "excused.py").write_text(text.replace("True, ", f"True, {line}"))
    assert hetbench.check(path).ok


def test_values_that_the_reference_the_type_or_a_given_atol_cannot_take_fail_nothing(session):
    def right(function, dtype, **declared):
        plugin = Benchmark("p", **declared)
        plugin.inputs(lambda rng: {"x": rng.random((60, 60)).astype(dtype)})
        plugin.reference(lambda x: function(x.astype("f8")))
        plugin.variant("cpu", name="right")(lambda x: function(x.astype("f4")).astype(dtype))
        with session.load(plugin) as task:
            return other_values(session, task, "right")

    assert right(np.log, "f4") == right(np.exp, "f2") == {}
    assert right(lambda x: x @ x, "f4", rtol=0, atol=1e-4) == {}
    assert right(lambda x: x @ x.astype("f2").astype(x.dtype), "f4", rtol=1e-3) == {}


def test_a_calibration_is_made_once_and_only_when_an_answer_needs_it(session, tmp_path):
    log = tmp_path / "calls"

    def reference(a):
        with log.open("a") as stream:
            stream.write("x")
        return a.astype("f8") @ a

    plugin = Benchmark("p", outputs={"output": Output("float32")})
    plugin.inputs(lambda rng: {"a": rng.standard_normal((200, 200), "f4")})
    plugin.reference(reference)
    with session.load(plugin, inputs=1) as task:
        assert not task.add(lambda a: (a.astype("f8") @ a).astype("f4"), "cpu").verify().reason
        assert len(log.read_text()) == 1
        for _ in range(2):
            assert task.add(lambda a: a @ a, "cpu").sample(2, quick=True).status == "verified"
            assert len(log.read_text()) == 9

        def halved(a):
            return a.astype("f2").astype("f4") @ a

        assert "TF32 or float16" in task.add(halved, "cpu").verify().reason
        row = task.add(halved, "cpu", precision="tf32").sample(quick=True)
        assert row.precision == "tf32" and "tf32" in str(hetbench.Run([row]))


def test_a_reference_that_crashes_on_wider_inputs_is_calibrated_in_its_own(session):
    def reference(a):
        return a @ a if a.dtype == "f4" else __import__("os").abort()

    plugin = Benchmark("p")
    plugin.inputs(lambda rng: {"a": rng.standard_normal((200, 200), "f4")})
    plugin.reference(reference)
    with session.load(plugin, inputs=1) as task:
        assert task.add(lambda a: a[:, ::-1] @ a[::-1] / 3 * 3, "cpu").verify().status == "verified"
        assert task.add(lambda a: a[:, 1:] @ a[1:], "cpu").verify().status == "wrong"


def test_a_constant_that_rounding_hides_is_caught_by_other_values(session):
    plugin = Benchmark("p")
    plugin.inputs(lambda rng: {"x": (10 + rng.random((50, 4096))).astype(ml_dtypes.bfloat16)})
    plugin.reference(lambda x: x.astype("f8").mean(1))
    with session.load(plugin) as task:
        right = task.add(lambda x: x.astype("f4").mean(1).astype(x.dtype), "cpu").verify()
        constant = task.add(lambda x: np.full(50, 10.5, x.dtype), "cpu").verify()
    assert (right.status, right.warnings) == ("verified", ())
    assert "with other values (x=negated)" in constant.reason


def test_a_true_copy_stays_verified_and_a_domain_limits_the_added_values(session):
    for reference, domains in ((np.copy, {}), (np.abs, {"x": Domain(minimum=0)})):
        plugin = Benchmark("p", domains=domains)
        plugin.inputs(lambda rng: {"x": rng.random(100)})
        plugin.reference(lambda x, reference=reference: reference(x))
        with session.load(plugin) as task:
            row = task.add(lambda x: x.copy(), "cpu").verify()
        assert (row.status, row.warnings) == ("verified", ()) and row.inputs > 2


def test_strides_reach_numpy_and_pytorch_and_others_get_a_packed_copy(session, backend):
    source = "void first(const float *x, float *y) { for (int i = 0; i < 3; i++) y[i] = x[i]; }"

    def in_c(x, device):
        device.call(device.compile_source(source), "first", x, y := np.empty(3, "f4"))
        return y

    def strided(x):
        assert (x.strides if isinstance(x, np.ndarray) else x.stride()) in ((4, 80), (1, 20))
        return x[0, :3] + 0

    plugin = Benchmark("p")
    plugin.inputs(lambda rng: {"x": rng.random((6, 10), "f4")[::2].T})
    plugin.reference(lambda x: x[0, :3])
    require("opencl")
    with session.load(plugin) as task:
        candidates = [
            task.add(strided, "cpu"),
            task.add(strided, backend, arrays="torch"),
            task.add(lambda x: x[0, :3], "cpu", arrays="jax"),
            task.add(in_c, "cpu"),
            task.add(lambda x, device: device.download(device.upload(x))[0], "opencl"),
        ]
        assert [candidate.verify().reason for candidate in candidates] == [None] * 5


def test_a_serial_sum_of_a_constant_passes_and_is_then_tried_on_random_values(session):
    def only_for_a_constant(x):
        return np.full_like(x, x[0]).cumsum()[-1]

    bench = Benchmark("total")
    bench.inputs(lambda: np.full(200_000, 0.1, "f4"))
    bench.reference(lambda x: x.sum(dtype="f8"))
    with session.load(bench) as task:
        right = task.add(lambda x: x.cumsum()[-1], "cpu").verify()
        faulty = task.add(only_for_a_constant, "cpu").verify()
    assert (right.status, right.warnings, faulty.status) == ("verified", (), "wrong")
    assert "=random" in faulty.reason


def test_the_drift_of_a_sum_of_equal_terms_excuses_no_lost_terms():
    plugin = hetbench.Benchmark("tenths")
    plugin.inputs(lambda: {"x": np.full(200_000, 0.1, np.float32)})
    plugin.reference(lambda x: x.sum(dtype=np.float64))
    plugin.variant("cpu", name="serial")(lambda x: x.cumsum()[-1])
    plugin.variant("cpu", name="short")(lambda x: x[200:].sum())
    rows = hetbench.compare(plugin, variants=["serial", "short"], verify_only=True).results
    assert [row.status for row in rows] == ["verified", "wrong"]


def test_a_time_step_may_be_added_as_often_as_a_parameter_says(session):
    def inputs(rng, steps: int = 20_000):
        return {"x": rng.random(64, "f4"), "speed": rng.random(64, "f4")}

    def stepped(x, speed, steps):
        for _ in range(steps):
            x = x + speed * np.float32(0.01)
        return x

    bench = Benchmark("flight")
    bench.inputs(inputs)
    bench.reference(lambda x, speed, steps: x + speed * (0.01 * steps))
    with session.load(bench) as task:
        right = task.add(stepped, "cpu").verify()
        short = task.add(lambda x, speed, steps: stepped(x, speed, steps - 1), "cpu").verify()
    assert (right.reason, short.status) == (None, "wrong")
