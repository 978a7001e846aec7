"""Which device gets which case, on made-up hosts."""

import collections
import random
from types import SimpleNamespace

import pytest

from hetbench import DeviceInfo, InputError, Inventory, Variant
from hetbench.cluster.board import Board, class_of
from hetbench.cluster.hosts import Host
from hetbench.cluster.planning import plan_cluster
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
    order = SimpleNamespace(variants=variants, devices=devices, named=named)
    hosts = [("a", [CPU, gpu("H100"), gpu("H100", 1)]), ("b", [CPU, gpu("A100"), gpu("H100", 1)])]
    found = plan_cluster(order, hosts, {"a": {"opencl": "no driver"}})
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


def test_cards_that_workers_each_call_the_first_get_names_of_their_own():
    host = Host("a", "kernel")
    for identity in ("x", "y", "x"):
        inventory = Inventory([CPU, gpu("H100", identity=identity)])
        host.add(SimpleNamespace(survey=SimpleNamespace(inventory=inventory)))
    assert [one.name for one in host.devices()] == ["cpu", "cuda:0", "cuda:1"]
    seats = [(one.device.name, one.shown.name, one.shown.identity) for one in host.seats[1::2]]
    assert seats == [
        ("cuda:0", "cuda:0", "x"),
        ("cuda:0", "cuda:1", "y"),
        ("cuda:0", "cuda:0", "x"),
    ]


def test_like_hosts_take_whole_workloads_or_else_split_one_once_it_has_an_answer():
    hosts, own = {"a": {"x"}, "b": {"x"}}, cases(*"xxxx")
    board = Board([own, own])
    assert [board.claim(host, hosts) for host in hosts] == [(0, own), (1, own)]
    board = Board([own])
    assert [board.claim(host, hosts) for host in hosts] == [(0, own[:2]), None]
    board.answered(0)
    assert board.claim("b", hosts) == (0, own[2:])


def test_a_reference_that_kills_workers_takes_its_workload_with_it():
    board = Board([cases(*"xy")])
    for is_fatal in (False, True):
        batch = board.claim("a", {"a": {"x"}})
        assert board.is_fatal(0, None) == is_fatal
        board.release(batch, () if is_fatal else batch.cases)
    assert board.is_done(0)


@pytest.mark.parametrize("seed", range(30))
def test_whatever_is_lost_each_case_is_finished_once_on_its_class(seed):
    draw = random.Random(seed)
    hosts = {name: set(draw.sample("xyz", draw.randint(1, 3))) for name in "abc"}
    wanted = [cases(*draw.choices([*"xyz", None], k=draw.randint(0, 6))) for _ in range(9)]
    board, out, finished = Board(wanted), {}, collections.Counter()
    for _ in range(2000):
        host = draw.choice([*hosts, None])
        if batch := out.pop(host, None):
            is_lost = host and draw.random() < 0.2
            unfinished = [case for case in batch.cases if is_lost and draw.random() < 0.5]
            finished.update((batch.workload, c) for c in batch.cases if c not in unfinished)
            board.release(batch, unfinished)
            if is_lost and len(hosts) > 1:
                del hosts[host]
        elif not host:
            out[host] = board.claim_stranded(set("xyz").difference(*hosts.values()))
        elif batch := board.claim(host, hosts):
            assert {class_of(case) for case in batch.cases} <= {*hosts[host], None}
            out[host] = batch
            if draw.random() < 0.8:
                board.answered(batch.workload)
    assert finished == {(number, case): 1 for number, own in enumerate(wanted) for case in own}
    assert all(map(board.is_done, range(9)))
