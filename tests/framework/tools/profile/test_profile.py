"""`bench profile`.

The CSV files are Nsight Compute 2025.3's raw page for two of the examples on an H200, with only the
columns that are read.
"""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import hetbench
from hetbench.devices.launches import Launch, Launches, Multiprocessor
from hetbench.results.failures import Failure, Kind
from hetbench.tools.profile import _kernels, nsight
from hetbench.tools.profile.findings import Kernel, Profile
from hetbench.tools.profile.limits import name_limit
from in_process import bench_in_process
from support import ROOT, TOYS, assert_refused, require

LIMITS = ROOT / "examples/limits.py"
HOPPER = Multiprocessor(2048, 32, 65536, 233472, 1024)
ROW = hetbench.Row(
    **dict.fromkeys(("plugin", "workload", "variant", "input_digest"), "x"),
    params={},
    items=1,
    status="verified",
    device_kind="gpu",
    metric="kernel",
    seconds={"upload": 4e-3, "kernel": 1e-3, "download": 4e-3, "total": 1e-2},
    kernels={"k": 1e-3},
)


def recorded(name):
    return Path(__file__).with_name(f"{name}.csv").read_text()


def profile_of(counters):
    kernels = _kernels(ROW, Launches([], HOPPER), counters)
    return Profile(ROW, kernels, name_limit(ROW, kernels, 132))


@pytest.mark.parametrize(
    ("name", "limit", "registers", "occupancy"),
    [
        ("arithmetic", "float32 arithmetic", 70, 0.375),
        ("spilling", "register spills", 32, 1),
        ("triton", "latency", 112, 0.25),
    ],
)
def test_recorded_counters_give_the_limit_and_nsights_own_occupancy(
    name, limit, registers, occupancy
):
    found = profile_of(nsight.parse(recorded(name)))
    (kernel,) = found.kernels
    assert (kernel.launch.registers, kernel.occupancy.share) == (registers, occupancy)
    assert found.limit.name == limit
    assert " ".join(str(found).split()).endswith(found.limit.sentence)


@pytest.mark.parametrize(
    ("memory", "cache", "limit"),
    [
        (0.85, 0.9, "memory bandwidth"),
        (0.58, 0.67, "memory bandwidth"),  # as the streaming example reads on an H200
        (0.3, 0.9, "L2 cache bandwidth"),
    ],
)
def test_a_cache_is_not_blamed_for_the_traffic_that_it_passes_on(memory, cache, limit):
    counters = nsight.parse(recorded("triton"))
    counters["multiply_tiles"].loads["tensor cores"] = 0.02
    counters["multiply_tiles"].loads |= {"memory bandwidth": memory, "L2 cache bandwidth": cache}
    assert profile_of(counters).limit.name == limit


def test_launches_are_weighted_by_their_time_and_other_lines_are_passed_over():
    heading, units, busy = recorded("arithmetic").splitlines()
    spilling = recorded("spilling").splitlines()[2]
    other = busy.replace('"recur"', '"_Z5scaleIfEvPT_"').replace('"225056"', '"1,000"')
    counters = nsight.parse("\n".join(["==PROF== x", heading, units, busy, other, spilling]))
    assert 0.04 < counters["recur"].loads["float32 arithmetic"] < 0.1
    kernels = profile_of(counters).kernels
    assert [(kernel.name, kernel.launches) for kernel in kernels] == [("recur", 2), ("scale", 1)]
    assert kernels[1].seconds == 1e-6 and sum(k.share for k in kernels) == pytest.approx(1)
    with pytest.raises(nsight.NoCountersError):
        nsight.parse(f"{heading}\n{units}")


@pytest.mark.parametrize(
    ("changes", "launch", "limit"),
    [
        ({"work_amounts": {"copy": 9e8, "float32": 1e6}}, {}, "memory bandwidth"),
        ({"work_amounts": {"copy": 9e8}, "l2_bytes": 1 << 30}, {}, "L2 cache bandwidth"),
        (
            {"work_amounts": {"copy": 1e6, "float32": 9e8}},
            {"local_bytes": 99},
            "float32 arithmetic",
        ),
        ({"work_amounts": {"float16": 9e8}}, {}, "tensor cores"),
        ({"work_amounts": {"float32": 1e6}}, {"local_bytes": 272}, "register spills"),
        ({}, {"blocks": 8}, "too few blocks"),
        ({}, {"blocks": 128, "local_bytes": 32}, "unknown"),
    ],
)
def test_without_counters_the_limit_comes_from_declared_work_and_resources(changes, launch, limit):
    row = replace(ROW, ceiling_rates=dict.fromkeys(("copy", "float32", "float16"), 1e12), **changes)
    kernel = Kernel("k", 1e-3, 1, 1, Launch("k", "k", 1024, 256, 0, 32, 0)._replace(**launch))
    assert name_limit(row, [kernel], 132).name == limit


def test_transfers_and_short_launches_are_named():
    limit = name_limit(replace(ROW, metric="total"), [Kernel("k", 1e-3, 1, launches=500)], 132)
    assert limit.name == "launch latency"
    assert limit.sentence.startswith("Of total, 80% goes to transfers, and only 10% to kernels.")


@pytest.mark.parametrize(
    ("log", "failure", "phrase"),
    [
        (None, None, "ncu is not on PATH"),
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not", None, "may not read the GPU's counters"),
        ("==ERROR== Failed to initialize", Failure(Kind.CRASH, "x"), "says: Failed to initialize"),
        ("", Failure(Kind.CRASH, "crashed"), "under Nsight Compute, crashed"),
        ("==WARNING== No kernels were profiled.", None, "saw no kernel"),
    ],
)
def test_missing_counters_are_explained_and_no_report_is_lost(
    log, failure, phrase, tmp_path, monkeypatch
):
    def observe(_command, launcher):
        flag = next(word for word in launcher if word.startswith("--log-file="))
        Path(flag.partition("=")[2]).write_text(log)
        if failure:
            raise failure

    monkeypatch.setattr(shutil, "which", lambda name: None if log is None else name)
    (report := tmp_path / "old.ncu-rep").write_text("earlier")
    with pytest.raises(nsight.NoCountersError, match=phrase):
        nsight.collect(SimpleNamespace(observe=observe, case=SimpleNamespace(cache="warm")), report)
    assert report.read_text() == "earlier"


def test_opencl_tells_its_launches_and_says_what_it_lacks(tmp_path, monkeypatch):
    require("opencl")
    rates = {"float32": 1.0, "copy": 1e15}
    monkeypatch.setattr("hetbench.session.session.cached_ceilings", lambda *_: rates)
    arguments = ("--plugin", ROOT / "examples/matmul.py", "--variant=opencl", "-pm=40", "-pn=40")
    done = bench_in_process("profile", *arguments, "--json", tmp_path / "profile.json")
    assert done.returncode == 0, done.stderr
    assert "OpenCL does not tell" in done.stdout and "by float32 arithmetic" in done.stdout
    (kernel,) = json.loads((tmp_path / "profile.json").read_text())["kernels"]
    assert (kernel["name"], kernel["share"], kernel["launches"]) == ("matmul", 1, 1)
    assert (kernel["launch"]["blocks"], kernel["launch"]["threads"]) == (4, 256)
    assert kernel["launch"]["shared_bytes"] >= 2 * 32 * 32 * 4


def test_a_wrong_variant_gets_no_profile():
    arguments = ("profile", "--plugin", TOYS / "knobs.py", "--variant=hazards")
    done = bench_in_process(*arguments, "-pway=wrong")
    assert done.returncode == 1 and "wrong" in done.stdout and "total" not in done.stdout
    assert_refused(bench_in_process(*arguments, "-pn=1,2"), "one workload")
    assert_refused(bench_in_process(*arguments, "-pway=other"), "unknown value of way")


def test_of_a_plugin_with_gradients_the_forward_pass_is_profiled():
    torch = pytest.importorskip("torch")
    square = hetbench.Benchmark("square", arrays="torch", gradients=["x"])
    square.inputs(lambda: {"x": torch.randn(96)})
    square.reference(lambda x: x**2)
    square.variant(name="product")(lambda x: x * x)
    found = hetbench.profile(square, "product", counters=False)
    assert found.limit and found.row.params["pass"] == "forward"


@pytest.mark.parametrize("counters", [True, False])
@pytest.mark.parametrize(
    ("workload", "threads", "limit"),
    [
        ("streaming", 2048, "memory bandwidth"),
        ("arithmetic", 512, "float32 arithmetic"),
        ("arithmetic", 2048, "register spills"),
    ],
)
def test_three_limits_are_told_apart_on_a_gpu(workload, threads, limit, counters, tmp_path):
    require("cuda")
    arguments = {"workload": workload, "params": {"unit_threads": threads}, "counters": counters}
    found = hetbench.profile(LIMITS, "cuda", **arguments, report=tmp_path / "r.ncu-rep")
    print(found)
    assert found.limit.name == limit
    assert (tmp_path / "r.ncu-rep").exists() == bool(found.kernels[0].counters)
