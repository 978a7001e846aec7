"""Real asv on a small history, with this repository's configuration and suite."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from support import ROOT, git, install

PLUGIN = """
import time
import numpy as np
from hetbench import Parameter, Plugin, Problem, Variant, Workload, hookimpl

@hookimpl
def describe():
    names = [*DELAYS, "reference"]
    variants = [Variant(name, "cuda" if name == "gpu" else "cpu") for name in names]
    return Plugin("toy", variants, [Workload("w-1", {"n": SIZE})], parameters=[Parameter("n", int)])

@hookimpl
def prepare(workload):
    return Problem({"x": np.arange(SIZE)}, SIZE)

@hookimpl
def run_kernel(variant, problem):
    time.sleep(DELAYS.get(variant.name, 0))
    return {"y": problem.arrays["x"] + (variant.name == WRONG)}

@hookimpl
def verify(expected, actual):
    return None if np.array_equal(expected["y"], actual["y"]) else "planted"
"""
# The installed project is the toy alone: hetbench comes from this process, by a .pth file.
INSTALL = (
    "import shutil, site, sys; "
    "shutil.copytree(sys.argv[1], site.getsitepackages()[0], dirs_exist_ok=True)"
)
FAKE_PYCUDA = """
class Error(Exception): pass
class device_attribute: PCI_BUS_ID = 0
class Device:
    pci_domain_id = pci_device_id = multiprocessor_count = l2_cache_size = 0
    def __init__(self, number): self.number = number
    def count(): return 2
    def name(self): return "Fake GPU"
    def get_attribute(self, _): return self.number
    def compute_capability(self): return 9, 0
    def total_memory(self): return 1
def init(): pass
def get_driver_version(): return 13000
"""
FAST, SLOW = 0.004, 0.04
# Each commit's delay by variant, its wrong variant, and its workload's size.
HISTORY = [
    ({"work": FAST, "gpu": 0}, None, 9),  # another definition of the workload
    ({"work": FAST, "gpu": 0}, None, 5),
    ({"inserted": 3 * SLOW, "work": FAST, "gpu": 0}, None, 5),
    ({"inserted": 3 * SLOW, "work": SLOW, "gpu": 0}, "inserted", 5),
    ({"inserted": 3 * SLOW, "work": SLOW, "gpu": 0}, None, 5),
]


class Project:
    def __init__(self, folder, borrows):
        self.folder, self.commits = folder, []
        shutil.copytree(ROOT / "benchmarks/suite", folder / "benchmarks/suite")
        conf = json.loads((ROOT / "asv.conf.json").read_text())
        command = [f"python -c '{INSTALL}' {{build_dir}}/site"]
        conf |= {
            "matrix": {},
            "build_command": [],
            "uninstall_command": [],
            "install_command": command,
        }
        if borrows:  # as a scaffolded plugin does; it is quicker to set up
            conf["plugins"].append(".hetbench.history.environment")
            conf["environment_type"] = "hetbench"
        (folder / "asv.conf.json").write_text(json.dumps(conf))
        install(folder / "site", "toy", toy="toy")
        (folder / "site/outer.pth").write_text("\n".join(sys.path))
        git(folder, "init", "--initial-branch=trunk")
        for delays, wrong, size in HISTORY:
            (folder / "site/toy.py").write_text(
                f"DELAYS, WRONG, SIZE = {delays, wrong, size}{PLUGIN}"
            )
            git(folder, "add", ".")
            git(folder, "commit", "--allow-empty", "--message=change")
            self.commits.append(git(folder, "rev-parse", "HEAD"))

    def asv(self, *arguments, **variables):
        environment = {
            **os.environ,
            "HOME": str(self.folder),
            "HETBENCH_ASV_PROCESSES": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "VIRTUALENV_NO_PERIODIC_UPDATE": "1",
            **variables,
        }
        command = [sys.executable, "-m", "asv", *arguments]
        options = {"cwd": self.folder, "env": environment, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    def totals(self, variant, machine="*"):
        """For each commit measured: seconds, NaN if skipped, or None if failed."""
        found = {}
        for path in self.folder.glob(f".asv/results/{machine}/*-*.json"):
            stored = json.loads(path.read_text())
            for name, columns in stored["results"].items():
                if re.fullmatch(rf"kernels.toy__{variant}__w_1__\w+.track_total", name):
                    named = dict(zip(stored["result_columns"], columns, strict=False))
                    found[self.commits.index(stored["commit_hash"])] = (named["result"] or [None])[
                        0
                    ]
                    self.columns = named
        return [found[commit] for commit in sorted(found)]


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"), borrows=True)


@pytest.fixture
def project(shared_project):
    """A project with no results. Its asv environment is kept from test to test."""
    shutil.rmtree(shared_project.folder / ".asv/results", ignore_errors=True)
    return shared_project


def test_a_history_with_a_slowdown_a_wrong_answer_and_a_new_variant(tmp_path):
    project = Project(tmp_path, borrows=False)
    done = project.asv("run", "ALL", "--show-stderr", "-b", r"toy__(work|inserted).*total")
    assert "inserted is wrong: planted" in done.stdout, done.stdout + done.stderr
    work, inserted = project.totals("work"), project.totals("inserted")
    assert math.isnan(work[0])
    assert all(total >= FAST for total in work[1:3]) and all(total >= SLOW for total in work[3:])
    assert all(map(math.isnan, inserted[:2]))
    assert [total and total >= 3 * SLOW for total in inserted[2:]] == [True, None, True]

    assert project.asv("publish").returncode == 0
    site = project.folder / ".asv/html"
    revisions = json.loads((site / "index.json").read_text())["revision_to_hash"]
    jumps = [
        revisions[str(after)]
        for name, *_, steps in json.loads((site / "regressions.json").read_text())["regressions"]
        for _, after, old, new in steps
        if "__work__" in name and new > 2 * old
    ]
    assert jumps == [project.commits[3]]
    compared = project.asv("compare", *project.commits[2:4]).stdout
    assert re.search(r"\+ .*toy__work", compared), compared


def test_continuous_fails_on_a_slowdown_from_samples_and_a_back_end_can_be_required(project):
    arguments = ("continuous", *project.commits[2:4], "-b", "toy__work.*total", "--factor=2")
    # From two samples, asv's interval is so wide that a little noise hides a tenfold slowdown.
    done = project.asv(*arguments, HETBENCH_ASV_PROCESSES="4")
    assert done.returncode == 1, done.stdout + done.stderr
    assert len(project.totals("work")) == 2
    assert project.columns["stats_repeat"][0] == 4  # asv took one sample from each process
    assert "uncommitted" not in done.stdout
    on_gpu = ("run", f"{project.commits[2]}^!", "--show-stderr", "-b", "toy__gpu.*total")
    assert project.asv(*on_gpu).returncode == 0
    assert list(map(math.isnan, project.totals("gpu"))) == [True]  # skipped, for want of a GPU
    done = project.asv(*on_gpu, HETBENCH_ASV_REQUIRE="cuda")
    assert done.returncode == 2
    assert "HETBENCH_ASV_REQUIRE asks for cuda" in done.stdout


def test_two_gpus_keep_separate_histories_on_one_site(project):
    fakes = project.folder / "fakes"
    (fakes / "pycuda").mkdir(parents=True)
    (fakes / "pycuda/__init__.py").touch()
    (fakes / "pycuda/driver.py").write_text(FAKE_PYCUDA)
    (fakes / "nvcc").touch(0o755)
    (fakes / "nvcc").write_text("#!/bin/sh\necho sm_90")
    paths = {"PYTHONPATH": os.pathsep.join([str(fakes), *sys.path])}
    paths["PATH"] = f"{fakes}{os.pathsep}{os.environ['PATH']}"
    for number in (0, 1):
        arguments = (
            "run",
            f"{project.commits[2 + number]}^!",
            "--machine=lab",
            "-b",
            "toy__work.*total",
        )
        assert (
            project.asv(*arguments, HETBENCH_ASV_DEVICE=f"cuda:{number}", **paths).returncode == 0
        )
    machines = [f"lab-Fake-GPU-0000-0{number}-00" for number in (0, 1)]
    assert [len(project.totals("work", machine)) for machine in machines] == [1, 1]
    assert project.asv("publish").returncode == 0
    index = json.loads((project.folder / ".asv/html/index.json").read_text())
    assert sorted(index["params"]["machine"]) == machines


def test_asvs_environments_get_what_measuring_needs():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = {re.match(r"[\w-]+", line)[0] for line in listed}
    unused = {"asv", "cloudpickle", "jinja2", "matplotlib", "ml-dtypes", "pandas", "rapidgzip"}
    unused |= {"threadpoolctl"}  # only `bench tune` imports it
    brought_by_others = {"numpy", "rich"}
    conf = json.loads((ROOT / "asv.conf.json").read_text())
    # A change to the matrix would rename the environment, and so start a new history.
    installed = {*conf["matrix"]["req"], *" ".join(conf["install_command"]).split()}
    assert needed - unused - brought_by_others <= installed
