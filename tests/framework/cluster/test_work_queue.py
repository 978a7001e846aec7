"""Which device gets which case, on made-up hosts."""

import collections
import random
from types import SimpleNamespace

import pytest

from hetbench import DeviceInfo, InputError, Inventory, Variant
from hetbench.cluster.plan import plan_cluster
from hetbench.cluster.pool import Host
from hetbench.cluster.tasks import WorkerDetails
from hetbench.cluster.work_queue import WorkQueue, class_of
from hetbench.measure.plan import Case

CPU = DeviceInfo("cpu", "cpu", "EPYC", "cpu", False, 8, 1 << 36)


def gpu(model, number=0, identity=None):
    return DeviceInfo(f"cuda:{number}", "cuda", model, identity or f"pci{number}", True, 9, 1 << 30)


def cases(*classes):
    return [
        Case(Variant(f"v{number}", "cpu"), name and DeviceInfo(name, "cpu", "", "", False, 1, 1))
        for number, name in enumerate(classes)
    ]


def planned(*devices, named=False):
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
        planned(named=True)


def test_gpus_that_their_workers_all_call_cuda_0_get_distinct_names():
    host = Host("a", "boot id")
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


def test_identical_hosts_take_whole_workloads_or_else_split_one_once_it_has_an_answer():
    hosts, own = {"a": {"x"}, "b": {"x"}}, cases(*"xxxx")
    queue = WorkQueue([own, own])
    assert [queue.claim(host, hosts) for host in hosts] == [(0, own), (1, own)]
    queue = WorkQueue([own])
    assert [queue.claim(host, hosts) for host in hosts] == [(0, own[:2]), None]
    queue.mark_answered(0)
    assert queue.claim("b", hosts) == (0, own[2:])


def test_a_reference_that_kills_workers_takes_its_workload_with_it():
    queue = WorkQueue([cases(*"xy")])
    for is_fatal in (False, True):
        batch = queue.claim("a", {"a": {"x"}})
        assert queue.count_loss(0, None) == is_fatal
        queue.release(batch, () if is_fatal else batch.cases)
    assert queue.is_done(0)


@pytest.mark.parametrize("seed", range(30))
def test_whatever_is_lost_each_case_is_finished_once_on_its_class(seed):
    draw = random.Random(seed)
    hosts = {name: set(draw.sample("xyz", draw.randint(1, 3))) for name in "abc"}
    wanted = [cases(*draw.choices([*"xyz", None], k=draw.randint(0, 6))) for _ in range(9)]
    queue, out, finished = WorkQueue(wanted), {}, collections.Counter()
    for _ in range(2000):
        host = draw.choice([*hosts, None])
        if batch := out.pop(host, None):
            is_lost = host and draw.random() < 0.2
            unfinished = [case for case in batch.cases if is_lost and draw.random() < 0.5]
            finished.update((batch.workload, c) for c in batch.cases if c not in unfinished)
            queue.release(batch, unfinished)
            if is_lost and len(hosts) > 1:
                del hosts[host]
        elif not host:
            out[host] = queue.claim_classes(set("xyz").difference(*hosts.values()))
        elif batch := queue.claim(host, hosts):
            assert {class_of(case) for case in batch.cases} <= {*hosts[host], None}
            out[host] = batch
            if draw.random() < 0.8:
                queue.mark_answered(batch.workload)
    assert finished == {(number, case): 1 for number, own in enumerate(wanted) for case in own}
    assert all(map(queue.is_done, range(9)))
