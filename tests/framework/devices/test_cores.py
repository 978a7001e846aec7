import json
from types import SimpleNamespace

import pytest

import hetbench
from hetbench.devices.cpu import cores

PROBE = """
import json, os, pathlib
import numpy as np, threadpoolctl
from hetbench import *

@hookimpl
def describe():
    return Plugin("probe", [Variant("reference", "cpu"), Variant("fast", "cpu")], [Workload("w")])

@hookimpl
def prepare():
    return Problem({"x": np.arange(9.0).reshape(3, 3)}, 1)

@hookimpl
def run_kernel(variant, problem):
    seen = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    seen = [*seen, os.environ["OMP_NUM_THREADS"], len(os.sched_getaffinity(0))]
    pathlib.Path(__file__).with_name(variant.name).write_text(json.dumps(seen))
    return {"y": problem.arrays["x"] @ problem.arrays["x"]}

@hookimpl
def verify(expected, actual):
    return verify_exact(expected, actual)
"""


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    def fake(group, files):
        for name, text in {**files, "own": group}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
    return fake


@pytest.mark.parametrize(
    ("group", "files", "slurm", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, {}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, {}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, {}, 1),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "400000 100000"}, {}, 4),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "30", "cpu/cpu.cfs_period_us": "10"}, {}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "10"}, {}, 64),
        ("0::/", {}, {"SLURM_CPUS_PER_TASK": "6", "SLURM_CPUS_ON_NODE": "12"}, 6),
        ("0::/", {}, {"SLURM_CPUS_ON_NODE": "128"}, 64),
    ],
)
def test_the_default_follows_a_quota(control_groups, monkeypatch, group, files, slurm, expected):
    control_groups(group, files)
    monkeypatch.setattr(cores, "visible_cores", lambda: 64)
    for name in cores.SLURM_VARIABLES:
        monkeypatch.setenv(name, slurm.get(name, ""))
    assert cores.usable_cores() == expected


def test_threads_bind_blas_and_openmp_and_the_reference_has_one_core(tmp_path, monkeypatch):
    if cores.visible_cores() < 2:
        pytest.skip("it takes two cores to tell one thread from two")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "7")
    (tmp_path / "probe.py").write_text(PROBE)
    assert hetbench.compare(tmp_path / "probe.py", threads=2, quick=True).ok
    assert json.loads((tmp_path / "reference").read_text()) == [1, "1", 1]
    assert json.loads((tmp_path / "fast").read_text()) == [2, "2", cores.visible_cores()]


V1 = "memory/{}memory.{}_in_bytes"


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("0::/", {"memory.max": "max", "memory.current": "70"}, 1000),
        ("0::/", {"memory.max": "100", "memory.current": "70"}, 30),
        ("0::/", {"memory.max": "100", "memory.current": "170"}, 0),
        (
            "0::/",
            {
                "memory.max": "100",
                "memory.current": "70",
                "memory.stat": "anon 40\nactive_file 10\ninactive_file 20",
            },
            60,
        ),
        (
            "0::/job/step",
            {"job/step/memory.max": "90", "job/memory.max": "100", "job/memory.current": "70"},
            30,
        ),
        (
            "4:memory:/job/step\n0::/",
            {
                V1.format("job/", "limit"): "100",
                V1.format("job/", "usage"): "70",
                "memory/job/memory.stat": "inactive_file 1\ntotal_inactive_file 20",
            },
            50,
        ),
        (
            "4:memory:/docker/unseen",
            {
                V1.format("", "limit"): str(2**63),
                V1.format("", "usage"): "70",
                "memory/memory.stat": "hierarchical_memory_limit 100",
            },
            30,
        ),
    ],
)
def test_free_memory_is_what_the_control_groups_leave(
    control_groups, monkeypatch, group, files, expected
):
    control_groups(group, files)
    monkeypatch.setattr(cores.psutil, "virtual_memory", lambda: SimpleNamespace(available=1000))
    assert hetbench.available_memory() == expected
