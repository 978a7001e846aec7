"""Which device gets which case, on made-up hosts."""

import collections
import random
from types import SimpleNamespace

import pytest

from hetbench import DeviceInfo, InputError, Inventory, Variant
from hetbench.cluster.hosts import Host
from hetbench.cluster.plan import class_of, plan_cluster, split_cases
from hetbench.cluster.tasks import WorkerDetails
from hetbench.session.plan import Case

CPU = DeviceInfo("cpu", "cpu", "EPYC", "cpu", False, 8, 1 << 36)


def gpu(model, number=0, identity=None):
    return DeviceInfo(f"cuda:{number}", "cuda", model, identity or f"pci{number}", True, 9, 1 << 30)


def cases(*classes):
    return [
        Case(Variant(f"v{number}", "cpu"), name and DeviceInfo(name, "cpu", "", "", False, 1, 1))
        for number, name in enumerate(classes)
    ]


def planned(*devices, named=()):
    variants = [Variant("reference", "cpu"), Variant("cuda", "cuda"), Variant("opencl", "opencl")]
    request = SimpleNamespace(variants=variants, devices=devices, named=named)
    hosts = {
        "a": Inventory([CPU, gpu("H100"), gpu("H100", 1)], {"opencl": "no driver"}),
        "b": Inventory([CPU, gpu("A100"), gpu("H100", 1)]),
    }
    found = plan_cluster(request, hosts)
    return [
        (one.variant.name, one.device.model if one.device else one.skip_reason) for one in found
    ]


def test_each_class_of_device_gets_each_case_once():
    baseline, a100, h100 = ("reference", "EPYC"), ("cuda", "A100"), ("cuda", "H100")
    assert planned() == [baseline, h100, a100, ("opencl", "no host has one; on a, no driver")]
    assert planned("b/cuda:0") == [baseline, a100]
    assert planned("cuda:1") == [baseline, h100]
    with pytest.raises(InputError, match=r"unknown device 'c/cuda:0'.* b/cuda:0"):
        planned("c/cuda:0")
    with pytest.raises(InputError, match="opencl has no device"):
        planned(named=["opencl"])


def test_gpus_that_their_workers_all_call_cuda_0_get_distinct_names():
    host = Host("a")
    for identity in ("x", "y", "x"):
        inventory = Inventory([CPU, gpu("H100", identity=identity)])
        details = WorkerDetails({}, inventory, 1, {"cpu": {}, "cuda:0": {}})
        host.add(SimpleNamespace(details=details))
    assert [one.name for one in host.inventory().devices] == ["cpu", "cuda:0", "cuda:1"]
    slots = [
        (one.worker_device.name, one.device.name, one.device.identity) for one in host.slots[1::2]
    ]
    assert slots == [
        ("cuda:0", "cuda:0", "x"),
        ("cuda:0", "cuda:1", "y"),
        ("cuda:0", "cuda:0", "x"),
    ]


def test_hosts_take_whole_workloads_unless_there_are_too_few():
    own = cases(*"xxxx")
    assert list(split_cases([own, own], {"x": 2})) == [(0, "x", own), (1, "x", own)]
    assert list(split_cases([own, []], {"x": 2})) == [(0, "x", own[:2]), (0, "x", own[2:])]


@pytest.mark.parametrize("seed", range(30))
def test_each_case_is_in_one_batch_of_its_class(seed):
    draw = random.Random(seed)
    wanted = [cases(*draw.choices([*"xyz", None], k=draw.randint(0, 6))) for _ in range(3)]
    batches = list(split_cases(wanted, {name: draw.randint(1, 9) for name in "xy"}))
    assert all({*map(class_of, own)} == {name} for _, name, own in batches)
    found = collections.Counter((number, case) for number, _, own in batches for case in own)
    assert found == {(number, case): 1 for number, own in enumerate(wanted) for case in own}
