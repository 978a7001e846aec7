import itertools
from pathlib import Path

import pytest

from hetbench import (
    DeviceInfo,
    InputError,
    Inventory,
    Option,
    Plugin,
    PluginError,
    Variant,
    Workload,
    installed_plugins,
)
from hetbench.session.plan import Case, plan_cases, plan_workloads, with_caches, with_options

MOTIF = installed_plugins()["motif_pb"]
CPU = DeviceInfo("cpu", "cpu", "a CPU", "cpu", False, 2, 1)
GPU = DeviceInfo("opencl:0", "opencl", "a GPU", "0000:01:00", True, 9, 1)
POCL = DeviceInfo("opencl:1", "opencl", "a CPU", "cpu", False, 2, 1)
INVENTORY = Inventory([CPU, GPU, POCL], {"cuda": "install it"})


def placed(names, devices=(), named=()):
    cases = plan_cases([MOTIF.variant(name) for name in names], INVENTORY, devices, named=named)
    return [(c.variant.name, c.device.name if c.device else c.skip_reason) for c in cases]


def test_numbers_sweep_and_paths_do_not():
    planned = plan_workloads(MOTIF, [], {"fasta": "a,b.fa", "l": "8,9", "k": [1, 2]}, seed=7)
    assert {(w.name, w.params["fasta"], w.seed) for w in planned} == {("fasta", Path("a,b.fa"), 7)}
    assert [(w.params["l"], w.params["k"]) for w in planned] == [(8, 1), (8, 2), (9, 1), (9, 2)]


def test_a_huge_sweep_is_refused_before_it_is_made():
    thousand, options = range(1, 1001), [Option(name, 1) for name in "ab"]
    for params in ({"bases": thousand, "sequences": thousand}, {"bases": itertools.count(50)}):
        with pytest.raises(InputError, match="a run takes up to 20,000"):
            plan_workloads(MOTIF, [], params, 0)
    with pytest.raises(InputError, match="at least 1,000,000 rows"):
        with_options([Case(Variant("v", "cpu", "", options), CPU)], {"a": thousand, "b": thousand})


def test_the_default_and_a_group():
    assert [workload.name for workload in plan_workloads(MOTIF, [], {}, 0)] == ["15.4"]
    assert len(plan_workloads(MOTIF, ["table5", "15.4"], {}, 0)) == 13


def test_the_reference_goes_first_and_a_gpu_is_preferred():
    assert placed(["cuda", "opencl", "reference"]) == [
        ("reference", "cpu"),
        ("cuda", "install it"),
        ("opencl", "opencl:0"),
    ]


def test_named_devices_narrow_the_accelerators_and_keep_the_baselines():
    assert placed(["cpu", "cuda", "opencl"], ["opencl:1"]) == [
        ("cpu", "cpu"),
        ("opencl", "opencl:1"),
    ]


def test_a_named_variant_must_have_a_device():
    with pytest.raises(InputError, match="cuda has no device: install it"):
        placed(["cuda"], named=["cuda"])


def test_only_a_gpu_has_a_cold_cache():
    cases = plan_cases([MOTIF.variant("cpu"), MOTIF.variant("opencl")], INVENTORY, [], named=())
    assert [case.cache for case in with_caches(cases, ["warm", "cold"])] == ["warm", "warm", "cold"]
    with pytest.raises(InputError, match="warm, cold"):
        with_caches(cases, ["hot"])


def test_a_workload_for_some_variants_skips_the_others():
    workload = Workload("tally", variants=["cuda"])
    reference, cuda, other = (
        Case(Variant(name, "cpu"), CPU) for name in ("reference", "cuda", "other")
    )
    assert reference.obstacle(workload) is cuda.obstacle(workload) is None
    assert (other.obstacle(workload).kind, str(other.obstacle(workload))) == (
        "excluded",
        "this workload is for cuda",
    )
    with pytest.raises(PluginError, match=r"undeclared variants \['cuda'\]"):
        Plugin("p", [reference.variant], [workload])
