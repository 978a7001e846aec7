"""Runs on a real scheduler, with workers that are processes of their own."""

import dataclasses
import itertools
import json
import platform
import shutil
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client
from msgspec.structs import replace

import hetbench
from hetbench.cluster import batches, staging
from hetbench.cluster.member import Member
from hetbench.plugin.sources import Source, hetbench_source
from support import ROOT, bench, install, is_dead, require, wait_for, with_path

MEASURED = (
    "seconds",
    "kernels",
    "samples",
    "prepare_seconds",
    "warnings",
)
PLACE = ("host", "device_class", "ceiling_rates", "joules_an_item")


def start(loopback, *names, **options):
    loopback.start_scheduler()
    for name in names:
        loopback.start_worker(name, **options)
    loopback.wait_for_workers()


def compare_toy(loopback, shift=0, **options):
    params = {"numbers": loopback.numbers, "shift": shift}
    options = {"quick": True, "cluster": loopback.address, **options}
    return hetbench.compare(loopback.toy, params=params, **options)


def kill_the_held_worker(loopback):
    process = loopback.held()
    name = process.environ()["LOGGED_WORKER"]
    process.parent().parent().kill()  # between them is the fork server
    wait_for(lambda: is_dead(process.pid))
    return name


def assert_rows_name_their_hosts(loopback, rows):
    runners = {entry["what"]: entry["who"] for entry in loopback.log()}  # the last of each
    assert {row.variant: row.host for row in rows} == {r.variant: runners[r.variant] for r in rows}


def test_a_worker_calibrates_the_tolerance_and_tries_other_values(loopback):
    start(loopback, "a")
    plugin = hetbench.Benchmark("p", domains={"b": hetbench.Domain(fixed=True)})
    plugin.inputs(lambda rng: {"a": rng.random((99, 99), "f4"), "b": rng.normal(size=(99, 99)).T})
    plugin.reference(lambda a, b: {"copy": abs(a), "product": a @ b})
    for name, copy in (("right", np.abs), ("faulty", np.copy)):
        plugin.variant("cpu", name=name, precision="float32")(
            lambda a, b, copy=copy: {"copy": copy(a), "product": (a @ b.astype("f4")).astype("f8")}
        )
    options = {"variants": ["right", "faulty"], "quick": True, "cluster": loopback.address}
    right, faulty = hetbench.compare(plugin, **options).results
    assert right.status == "verified", right.reason
    assert "a=negated" in faulty.reason


def test_both_plugins_give_the_rows_of_a_local_run(loopback, monkeypatch):
    require("opencl")
    start(loopback, "alpha", "beta")
    inputs = ROOT / "tests" / "plugins"
    for name in (
        "motif_pb/inputs/clean.fa",
        "align_bwamem/inputs/ref.fa",
        "align_bwamem/inputs/ok.fq",
    ):
        shutil.copy(inputs / name, loopback.folder / "client")
    monkeypatch.chdir(loopback.folder / "client")  # the workers would not find these paths
    requests = {
        "motif_pb": ({"fasta": "clean.fa", "l": 8, "k": 1}, ["reference", "cpu", "opencl"]),
        "align_bwamem": ({"reference": "ref.fa", "reads": "ok.fq"}, ["reference", "cpu"]),
    }

    def without_times_and_hosts(run):
        blank = dict.fromkeys([*MEASURED, *PLACE])
        return [replace(row, **blank) for row in run.results]

    hosts = set()
    for plugin, (params, variants) in requests.items():
        options = {"params": params, "variants": variants, "quick": True}
        spread = hetbench.compare(plugin, cluster=loopback.file, json="spread.json", **options)
        local = hetbench.compare(plugin, json="local.json", **options)
        assert [row.status for row in spread.results] == ["verified"] * len(variants)
        assert without_times_and_hosts(spread) == without_times_and_hosts(local)
        hosts |= {row.host for row in spread.results}
        changes = hetbench.diff_runs(*map(hetbench.load_run, ("local.json", "spread.json")))
        assert [bool(change.times) for change in changes] == [True] * len(variants)
    assert hosts == {"alpha", "beta"}
    assert not list(loopback.folder.glob("[ab]*/cache/align_bwamem")), (
        "only the client reads inputs"
    )
    listed = bench("devices", "--cluster", loopback.address).stdout
    assert all(
        f"{host}/{name}" in listed for host in loopback.workers for name in ("cpu", "opencl:0")
    )


def test_two_workers_of_one_host_never_overlap_and_get_each_file_once(loopback, monkeypatch):
    loopback.start_scheduler()
    loopback.start_worker("one", host="alpha", nanny=True)
    loopback.start_worker("two", host="alpha")
    loopback.wait_for_workers()
    loopback.numbers.write_text(" ".join(map(str, np.random.default_rng(0).integers(99, size=300))))
    monkeypatch.setattr(staging, "PIECE_BYTES", 1000)
    (loopback.toy.parent / "kernels").mkdir()
    for name in ("kernels/square.h", "notes.txt"):
        (loopback.toy.parent / name).touch()
    pieces, begin = [], Member.call

    def spy(self, function, *arguments):
        pieces.extend([(self.address, *arguments[:2])] * (function.__name__ == "receive"))
        if function.__name__ == "find_source":  # as on a host with another file system
            arguments = (
                dataclasses.replace(arguments[0], file=loopback.folder / "no.py"),
                arguments[1],
            )
        return begin(self, function, *arguments)

    monkeypatch.setattr(Member, "call", spy)
    with Client(loopback.address, set_as_default=False) as client, ThreadPoolExecutor() as pool:
        # Another user's run, of which the first knows nothing.
        arguments = loopback.toy_arguments(
            "--variant=reference", "-pshift=9", "--cluster", loopback.address
        )
        other = pool.submit(bench, *arguments)
        run = compare_toy(loopback, [1, 2], variants=["a"], cluster=client)
        is_profiled = client.run(
            lambda dask_worker: dask_worker.periodic_callbacks["profile"].is_running()
        )
        assert list(is_profiled.values()) == [sys.version_info >= (3, 12)] * 2
        assert client.status == "running"
    assert other.result().returncode == 0
    assert [(row.host, row.status) for row in run.results] == [("alpha", "verified")] * 2
    assert len(pieces) == len(set(pieces)) >= 3 + 2  # the array, and each workload's parameters
    sent = {path.name for path in loopback.folder.glob("*/cache/sent/**/*.*")}
    assert {name for name in sent if not name.endswith(".pyc")} == {"logged.py", "square.h"}
    log = sorted(loopback.log(), key=lambda entry: entry["start"])
    assert {entry["who"] for entry in log} == {"client", "one", "two"}
    assert all(first["end"] <= second["start"] for first, second in itertools.pairwise(log))
    assert {entry["trim"] for entry in log} == {None}, "the nanny's settings reached a measurement"
    assert len(list(loopback.folder.glob("client/cache/answers/*"))) == 3
    wait_for(lambda: not list(loopback.folder.glob("*/dask-scratch-space*/*/hetbench-*")))


def test_a_killed_workers_case_moves_or_fails_and_is_resumed(loopback, monkeypatch):
    monkeypatch.setattr(batches, "REPLACEMENT_SECONDS", 0)
    start(loopback, "alpha", "beta")
    with ThreadPoolExecutor(1) as pool, pytest.warns(hetbench.InputWarning, match="lost worker"):
        loopback.hold("a")
        killed = pool.submit(kill_the_held_worker, loopback)
        run = compare_toy(loopback, variants=["reference", "a", "b"])
        assert [(row.variant, row.status) for row in run.results] == [
            (name, "verified") for name in ("reference", "a", "b")
        ]
        assert run.results[0].host == killed.result() != run.results[1].host
        assert_rows_name_their_hosts(loopback, run.results)

        loopback.hold("c")
        killed = pool.submit(kill_the_held_worker, loopback)
        kept, lost = compare_toy(
            loopback, variants=["reference", "c"], json=loopback.result
        ).results
    assert (kept.status, lost.status, lost.host) == ("verified", "failed", killed.result())
    assert "lost worker" in lost.reason and "no worker with such a device" in lost.reason

    loopback.start_worker("gamma")
    loopback.wait_for_workers()
    resumed = compare_toy(loopback, variants=["reference", "c"], resume=loopback.result)
    assert resumed.ok and not resumed.interrupted
    assert [row.host for row in resumed.results] == [kept.host, "gamma"]
    assert resumed.results[0].samples == kept.samples


def test_a_case_that_kills_its_workers_is_given_up_and_the_rest_go_to_a_replacement(loopback):
    start(loopback, "alpha", nanny=True)
    loopback.hold("a", times=3)
    with ThreadPoolExecutor(1) as pool, pytest.warns(hetbench.InputWarning, match="lost worker"):
        kills = [pool.submit(kill_the_held_worker, loopback) for _ in range(2)]
        given_up, other = compare_toy(loopback, variants=["a", "b"]).results
    assert [kill.result() for kill in kills] == ["alpha"] * 2
    assert (given_up.status, other.status) == ("failed", "verified")
    assert "2 workers were lost while they ran it" in given_up.reason
    assert len(list(loopback.folder.glob("hold-*"))) == 1, "Dask ran the task again"


def test_a_reference_that_kills_its_workers_takes_its_workload_with_it(loopback):
    start(loopback, "alpha", nanny=True)
    loopback.hold("reference", times=3)
    with ThreadPoolExecutor(1) as pool, pytest.warns(hetbench.InputWarning, match="lost worker"):
        for _ in range(2):
            pool.submit(kill_the_held_worker, loopback)
        rows = compare_toy(loopback, variants=["a", "b"]).results
    assert [(row.failure, row.finished) for row in rows] == [("lost worker", False)] * 2
    assert "2 workers were lost while they ran the reference" in rows[0].reason


def test_a_process_that_is_killed_again_leaves_its_row_unfinished(loopback):
    start(loopback, "alpha")
    loopback.hold("a", times=2)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            pool.submit(lambda: loopback.held().kill())
        killed, other = compare_toy(loopback, variants=["a", "b"]).results
    assert (killed.status, killed.failure, other.status) == ("unfinished", "killed", "verified")


def test_a_run_outlives_its_client_and_its_scheduler(loopback):
    start(loopback, "alpha")
    arguments = loopback.toy_arguments(
        "--variant=reference", "--variant=a", "--cluster", loopback.file
    )

    def stop_during_a(stop, file_option):
        loopback.hold("a")
        client = loopback.start_bench(*arguments, file_option, loopback.result)
        process = loopback.held()
        stop(client)
        status = client.wait()
        wait_for(lambda: is_dead(process.pid))
        assert "Traceback" not in (loopback.folder / "client" / "out").read_text()
        saved = json.loads(loopback.result.read_text())
        assert saved["interrupted"]
        return status, saved["results"]

    _, rows = stop_during_a(lambda client: client.kill(), "--json")
    assert [(row["variant"], row["status"]) for row in rows] == [("reference", "verified")]
    wait_for(lambda: not list(loopback.folder.glob("alpha/dask-scratch-space*/*/hetbench-*")))
    assert stop_during_a(lambda client: client.send_signal(signal.SIGINT), "--resume") == (
        130,
        rows,
    )
    assert stop_during_a(lambda _: loopback.scheduler.kill(), "--resume") == (1, rows)
    assert "lost the scheduler" in (loopback.folder / "client" / "out").read_text()

    run = compare_toy(
        loopback, variants=["reference", "a"], cluster="local", resume=loopback.result
    )
    first, second = json.loads(loopback.result.read_text())["results"]
    assert (first, second["variant"], second["status"]) == (rows[0], "a", "verified")
    assert run.to_frame().reference_host.tolist() == ["alpha"] * 2
    assert second["host"] == platform.node()


def test_workers_with_other_source_are_refused_with_both_versions(loopback, monkeypatch):
    for name in ("client", "alpha", "edited"):
        package = loopback.folder / name / "site" / "logged_package"
        package.mkdir(parents=True)
        shutil.copy(loopback.toy, package / "__init__.py")
        (package / "kernel.cl").write_text("// tuned" if name == "edited" else "")
        install(package.parent, "logged_package", logged="logged_package")
    forked = loopback.folder / "forked" / "site" / "hetbench"
    shutil.copytree(ROOT / "framework" / "hetbench", forked)
    (forked / "new.py").touch()
    loopback.start_scheduler()
    for name in ("edited", "forked"):
        loopback.start_worker(
            name, PYTHONPATH=with_path(loopback.folder / name / "site")["PYTHONPATH"]
        )
    loopback.wait_for_workers()
    monkeypatch.syspath_prepend(loopback.folder / "client" / "site")
    options = {"params": {"numbers": loopback.numbers}, "variants": ["reference"], "quick": True}
    with pytest.raises(hetbench.InputError, match="no worker can be used") as refusal:
        hetbench.compare("logged", cluster=loopback.address, **options)
    versions = [hetbench_source(), Source.of("hetbench", forked / "__init__.py")] + [
        Source.of("logged_package", loopback.folder / name / "site/logged_package/__init__.py")
        for name in ("client", "edited")
    ]
    assert len({source.label for source in versions}) == 4
    assert all(source.label in str(refusal.value) for source in versions)

    loopback.start_worker(
        "alpha", PYTHONPATH=with_path(loopback.folder / "alpha" / "site")["PYTHONPATH"]
    )
    loopback.wait_for_workers()
    (forked / "new.py").unlink()  # too late for a worker that has loaded it
    with warnings.catch_warnings(record=True, action="always") as caught:
        run = hetbench.compare("logged", cluster=loopback.address, **options)
    assert [(row.host, row.status) for row in run.results] == [("alpha", "verified")]
    assert {entry["who"] for entry in loopback.log()} == {"client", "alpha"}
    refusals = [str(one.message) for one in caught if one.category is hetbench.InputWarning]
    assert sorted(refusals) == sorted(run.environment["refused"])
    assert sorted("restart the worker" in text for text in refusals) == [False, True]
