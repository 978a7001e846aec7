import json
import platform
import shutil
import signal
from importlib.util import find_spec

import pytest
from msgspec.structs import replace

import hetbench
from hetbench.session.checkpoint import Checkpoint
from hetbench.session.plan import Case
from rows import row
from support import ROOT, TOYS, assert_refused, bench, wait_for, with_path


def test_a_killed_run_is_resumed_unless_something_has_changed(loopback):
    arguments = loopback.toy_arguments("--variant=reference", "--variant=a")
    loopback.hold("a")
    client = loopback.start_bench(*arguments, "--json", loopback.result)
    loopback.held()
    client.kill()
    client.wait()
    saved = loopback.result.read_bytes()
    (kept,) = json.loads(saved)["results"]
    assert hetbench.load_run(loopback.result).interrupted

    same = {"params": {"numbers": loopback.numbers}, "variants": ["reference", "a"], "quick": True}

    def assert_noticed(cause, **changes):
        with pytest.raises(hetbench.InputError, match=f"cannot be resumed, as .*{cause}"):
            hetbench.compare(loopback.toy, resume=loopback.result, **same | changes)
        assert loopback.result.read_bytes() == saved

    assert_noticed("--quick: given then, and not given now", quick=False)
    assert_noticed("--seed: 0 then, and 1 now", seed=1)
    assert_noticed("--threads", threads=1)
    assert_noticed("--processes", processes=2)
    assert_noticed("the variants: a then, and b now", variants=["reference", "b"])
    assert_noticed("shift=0 then.*shift=1 now", params={"numbers": loopback.numbers, "shift": 1})
    for file, cause in (
        (loopback.numbers, "input of workload file has changed"),
        (loopback.toy, "source"),
    ):
        text = file.read_text()
        file.write_text(text + "\n9\n")
        assert_noticed(cause)
        file.write_text(text)

    for _ in range(2):  # the second time there is nothing left to do
        assert hetbench.compare(loopback.toy, resume=loopback.result, timeout=99, **same).ok
    resumed = json.loads(loopback.result.read_text())
    assert not resumed["interrupted"]
    assert len(resumed["environment"]["resumed"]) == 2
    first, second = resumed["results"]
    assert (first, second["status"], second["host"]) == (kept, "verified", platform.node())
    runs = [entry["what"] for entry in loopback.log()]
    # One process of each makes 7 calls. The audit adds three.
    assert (runs.count("reference"), runs.count("a")) == (7, 10)


def test_a_row_that_was_cut_short_is_kept_until_it_is_measured_again(loopback):
    def stop_in_the_second_process(done, total, activity):
        if done:
            raise KeyboardInterrupt

    options = {"params": {"numbers": loopback.numbers}, "variants": ["reference"], "quick": True}
    options |= {"processes": 2}
    with pytest.raises(hetbench.Interrupted):
        hetbench.compare(
            loopback.toy, json=loopback.result, progress=stop_in_the_second_process, **options
        )
    (short,) = hetbench.load_run(loopback.result).results
    assert (short.status, short.finished, short.process_count) == ("verified", False, 1)
    (whole,) = hetbench.compare(loopback.toy, resume=loopback.result, **options).results
    assert (whole.finished, whole.process_count, whole.progress) == (True, 2, None)
    assert whole.samples["total"][0] == short.samples["total"][0]


def test_a_kill_costs_only_the_process_that_was_running(loopback):
    arguments = loopback.toy_arguments("--variant=a", "--variant=b", "--processes=4", "--inputs=1")
    client = loopback.start_bench(*arguments, "--json", loopback.result)

    def saved():
        rows = hetbench.load_run(loopback.result).results if loopback.result.exists() else []
        return [times for row in rows for times in row.samples["total"]]

    wait_for(lambda: len(saved()) >= 4)
    loopback.hold("a"), loopback.hold("b")
    loopback.held()
    client.kill()
    client.wait()
    for hold in loopback.folder.glob("hold-*"):
        hold.unlink()
    before = saved()
    assert bench(*arguments, "--resume", loopback.result).returncode == 0
    assert len(saved()) == 8 and all(times in saved() for times in before)


DEEP = """
import pathlib, sys, hetbench
sys.path.append(str(DEEP := pathlib.Path(__file__).parent / "src/deep"))
toy = hetbench.Benchmark("toy")
toy.inputs(lambda rng: rng.random(3))
toy.reference(lambda x: x + 1)

@toy.variant("cpu")
def deep(x, device):
    import deep_helper, deep_library
    device.compile_source((DEEP / "read.c").read_text())
    device.compile(pathlib.Path(deep_helper.ELSEWHERE) / "compiled.c")
    return x + 1
"""


def test_a_resume_is_refused_if_any_code_that_ran_has_changed(tmp_path, monkeypatch):
    texts = {
        "toy/toy.py": DEEP,
        "toy/src/deep/deep_helper.py": f"ELSEWHERE = '{tmp_path}'",
        "toy/src/deep/read.c": "",
        "compiled.c": '#include "included.h"',
        "included.h": "",
        "site-packages/deep_library/__init__.py": "from deep_library import inner",
        "site-packages/deep_library/inner.py": "",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    options = {"cwd": tmp_path, "env": with_path(tmp_path / "site-packages")}
    command = ("compare", "--plugin=toy/toy.py", "--variant=deep", "--quick")
    assert bench(*command, "--json=run.json", **options).returncode == 0
    for name in list(texts)[1:]:
        (tmp_path / name).write_text(texts[name] + "\n\n")
        assert_refused(bench(*command, "--resume=run.json", **options), "has changed")
        (tmp_path / name).write_text(texts[name])
    assert bench(*command, "--resume=run.json", **options).returncode == 0
    versions = hetbench.load_run(tmp_path / "run.json").environment["versions"]
    assert "jax" in versions and ("torch" in versions) == bool(find_spec("torch"))


IMPORTS_DEEP = """
import pathlib, sys, hetbench
toy = hetbench.Benchmark("toy")
toy.inputs(lambda rng: rng.random(3))
toy.reference(lambda x: x + 1)

@toy.variant("cpu")
def deep(x):
    sys.path.append(str(pathlib.Path(__file__).parent / "src/deep"))
    return x + __import__("deep_helper").STEP
"""


@pytest.mark.parametrize("way", ["saved by a script", "moved", "its import failed"])
def test_an_edit_two_folders_down_is_noticed(tmp_path, way):
    toy, helper, result = tmp_path / "toy/toy.py", "src/deep/deep_helper.py", tmp_path / "run.json"
    (toy.parent / helper).parent.mkdir(parents=True)
    (toy.parent / helper).write_text("STEP = " if way == "its import failed" else "STEP = 1")
    toy.write_text(IMPORTS_DEEP)
    options = {"variants": ["deep"], "quick": True}
    if way == "saved by a script":
        hetbench.compare(toy, **options).save_json(result)
    else:
        hetbench.compare(toy, json=result, **options)
    if way == "moved":
        toy = toy.parent.rename(tmp_path / "elsewhere") / toy.name
    hetbench.compare(toy, resume=result, **options)
    (toy.parent / helper).write_text("STEP = 2 - 1")
    with pytest.raises(hetbench.InputError, match=r"deep_helper\.py has changed"):
        hetbench.compare(toy, resume=result, **options)


def test_an_unfinished_run_never_replaces_another_runs_files(loopback):
    csv = loopback.result.with_suffix(".csv")
    arguments = loopback.toy_arguments("--variant=reference", "--variant=a", "--csv", csv)
    assert bench(*arguments, "--json", loopback.result).returncode == 0
    finished = [loopback.result.read_bytes(), csv.read_bytes()]
    loopback.result.chmod(0o600), csv.chmod(0o600)
    loopback.hold("a")
    client = loopback.start_bench(*arguments, "--json", loopback.result)
    loopback.held()
    for flag, file in (("--json", loopback.result), ("--csv", csv)):
        assert_refused(bench(*loopback.toy_arguments(flag, file)), "another run is writing it")
    client.send_signal(signal.SIGINT)
    assert client.wait() == 130
    assert [loopback.result.read_bytes(), csv.read_bytes()] == finished
    beside = loopback.result.with_name("run.unfinished.json")
    assert beside.name in (loopback.folder / "client" / "out").read_text()
    assert [file.stat().st_mode & 0o077 for file in csv.parent.glob("*.unfinished.*")] == [0, 0]
    (kept,) = hetbench.load_run(beside).results
    assert bench(*arguments, "--resume", loopback.result).returncode == 0
    first, second = hetbench.load_run(loopback.result).results
    assert (first, second.status, beside.exists()) == (kept, "verified", False)


def test_a_file_that_cannot_be_resumed_is_refused(tmp_path):
    old = tmp_path / "old.json"
    old.write_bytes((ROOT / "tests/framework/results/format1.json").read_bytes())
    for file, cause in ((old, "does not record how it was run"), (tmp_path / "no", "No such file")):
        with pytest.raises(hetbench.InputError, match=cause):
            hetbench.compare("motif_pb", resume=file)
    arguments = ("--resume", old, "--csv", old, "--json", tmp_path / "new.json")
    assert_refused(bench("compare", "--plugin=motif_pb", *arguments), "is also an input")


def checkpoint(path):
    cpu = hetbench.DeviceInfo("cpu", "cpu", "", "cpu", False, 1, 1)
    cases = [Case(hetbench.Variant(name, "cpu"), cpu) for name in ("reference", "a", "b")]
    return Checkpoint([hetbench.Workload("w")], cases, {"odd": "[]"}, path=path)


def test_a_reference_that_disagrees_with_itself_fails_the_rows_of_other_hosts_too(tmp_path):
    rows = checkpoint(tmp_path / "run.json")
    for one in (
        row("b", 1.0),
        replace(row("reference", None), failure="wrong answer"),
        row("a", 1.0),
    ):
        rows.record(one)
        assert hetbench.load_run(tmp_path / "run.json") == rows.to_run(interrupted=True)
    assert [
        (one.variant, one.status, one.total) for one in rows.to_run(interrupted=True).results
    ] == [
        ("reference", "wrong", None),
        ("a", "failed", None),
        ("b", "failed", None),
    ]


def test_rows_outlive_a_file_that_cannot_be_written(tmp_path):
    (folder := tmp_path / "gone").mkdir()
    with (
        pytest.warns(hetbench.InputWarning, match="could not be saved"),
        pytest.raises(hetbench.InputError, match="does not exist") as refusal,
    ):
        hetbench.compare(
            TOYS / "faulty.py",
            variants=["right"],
            quick=True,
            json=folder / "run.json",
            progress=lambda *_: shutil.rmtree(folder, ignore_errors=True),
        )
    assert [row.status for row in refusal.value.run.results] == ["verified"]
