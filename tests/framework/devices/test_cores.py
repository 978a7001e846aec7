import json

import pytest

import hetbench
from hetbench.devices import cores

PROBE = """
import json, os, pathlib
import numpy as np, threadpoolctl
from hetbench import *

@hookimpl
def describe():
    return Plugin("probe", [Variant("reference", "cpu"), Variant("fast", "cpu")], [Workload("w")])

@hookimpl
def prepare():
    return Problem({"x": np.eye(3)}, 1)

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
def test_the_default_follows_a_quota(tmp_path, monkeypatch, group, files, slurm, expected):
    for name, text in {**files, "own": group}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUPS", tmp_path / "own")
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
