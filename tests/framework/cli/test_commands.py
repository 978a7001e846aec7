import csv
import json
import os
import subprocess
import sys

import pytest

from in_process import bench_in_process
from support import TOYS, assert_refused, bench, inventory, require

MOTIF = ("compare", "--plugin", "motif_pb")


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        (("compare", "--plugin", "nope"), ["'nope'", "motif_pb"]),
        ((*MOTIF, "--variant", "nope"), ["'nope'", "reference, cpu, cuda"]),
        ((*MOTIF, "--workload", "nope"), ["'nope'", "15.4", "table5"]),
        ((*MOTIF, "--device", "nope"), ["'nope'", "choose from: cpu"]),
        ((*MOTIF, "-p", "nope=1"), ["'nope'", "fasta, l, k"]),
        ((*MOTIF, "-p", "l=8", "-p", "l=9"), ["given twice"]),
        ((*MOTIF, "-p", "l"), ["KEY=VALUE"]),
        ((*MOTIF, "-p", "l=x"), ["whole number"]),
        ((*MOTIF, "-p", "l=33"), ["at most 32"]),
        ((*MOTIF, "-p", "l=3"), ["k must be from 0 to l"]),
        ((*MOTIF, "-p", "strands=up"), ["forward, both"]),
        ((*MOTIF, "-p", "fasta=x.fa"), ["-p l=... -p k=..."]),
        ((*MOTIF, "-p", "fasta=x.fa", "--workload=large"), ["large does not take fasta"]),
        ((*MOTIF, "-p", "fasta=x.fa", "-p", "l=8", "-p", "k=1"), ["x.fa: No such file"]),
        ((*MOTIF, "--threads=0"), ["at least 1"]),
        ((*MOTIF, "--json", "no/such/run.json"), ["does not exist"]),
    ],
)
def test_bad_usage_is_refused_with_the_cause(arguments, phrases):
    assert_refused(bench_in_process(*arguments), *phrases)


def test_a_comparison_of_every_variant(tmp_path):
    require("opencl")
    files = ("--json", tmp_path / "run.json", "--csv", tmp_path / "run.csv")
    done = bench(*MOTIF, "-p", "bases=60", "--quick", *files)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "planted ATCGAGCTTTGACAA" in done.stdout
    # A table's width depends on the times' digits, so test_summary.py bounds it for fixed times.
    tables = ("variant ", "reference ", "cpu ", "cuda ", "cuda_", "opencl ", "opencl_")
    assert all(len(line) <= 100 or line.startswith(tables) for line in done.stdout.splitlines())
    assert "\x1b" not in done.stdout
    rows = json.loads((tmp_path / "run.json").read_text())["results"]
    assert len({row["variant"] for row in rows}) == 6
    for row in rows:
        assert row["items"] == 20 * 46
        if row["variant"].startswith("cuda") and "cuda" in inventory().missing:
            assert (row["status"], row["reason"]) == ("skipped", inventory().missing["cuda"])
            continue
        assert row["status"] == "verified"
        assert set(row["seconds"]) == {"init", "compile", "upload", "kernel", "download", "total"}
        assert row["seconds"]["compile"] > 0
        assert len(row["samples"]["total"][0]) == len(row["samples"]["kernel"][0]) > 0
        if row["device"] != "cpu":
            assert (f"{row['device']} (CPU)" in done.stdout) == (row["device_kind"] == "cpu")
    lines = list(csv.DictReader((tmp_path / "run.csv").read_text().splitlines()))
    assert [line["status"] for line in lines] == [row["status"] for row in rows]


def test_a_variant_asked_for_by_name_must_have_a_device():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    assert_refused(bench(*MOTIF, "--variant=cuda", env=hidden), "cuda has no device")


def test_each_point_of_a_sweep_has_its_own_table():
    done = bench(
        "compare", "--plugin", TOYS / "faulty.py", "--variant=right", "-pn=60,70", "--quick"
    )
    assert [f"{n} items" in done.stdout for n in (60, 70)] == [True, True]


def test_list_and_devices():
    listed = bench("list").stdout
    assert all(word in listed for word in ("motif_pb", "opencl_paper", "table5", "strands"))
    devices = bench("devices").stdout
    assert all(device.name in devices for device in inventory().devices)
    assert all(f"no {backend} device" in devices for backend in inventory().missing)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "hetbench", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "motif" in done.stdout
    assert "numpy" in loaded
    assert not loaded & {"numba", "pandas", "pycuda", "pyopencl", "scipy"}


def test_a_bad_later_point_of_a_sweep_loses_no_finished_row(tmp_path):
    arguments = ("-pbases=40", "-pl=6", "-pk=2,7", "--variant=cpu", "--quick")
    done = bench(*MOTIF, *arguments, "--json", tmp_path / "run.json")
    assert_refused(done, "k must be from 0 to l")
    assert "verified" in done.stdout
    assert len(json.loads((tmp_path / "run.json").read_text())["results"]) == 1
