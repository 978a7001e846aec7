import json
import platform

import pytest

import hetbench
from hetbench.measure.checkpoint import Checkpoint
from hetbench.measure.plan import Case
from rows import row
from support import ROOT, assert_refused, bench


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
    # One process of each makes 7 calls. The audit adds two, and the answer is computed once more,
    # since the reference lists a folder that has changed.
    assert (runs.count("reference"), runs.count("a")) == (8, 9)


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
    assert (whole.finished, whole.process_count) == (True, 2)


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
    for one in (row("b", 1.0), row("reference", None), row("a", 1.0)):
        rows.record([one])
        assert hetbench.load_run(tmp_path / "run.json") == rows.to_run(interrupted=True)
    assert [(one.variant, one.status, one.total) for one in rows.to_run().results] == [
        ("reference", "wrong", None),
        ("a", "failed", None),
        ("b", "failed", None),
    ]


def test_rows_outlive_a_file_that_cannot_be_written(tmp_path):
    rows = checkpoint(tmp_path / "gone" / "run.json")
    with pytest.warns(hetbench.InputWarning, match="could not be saved"):
        rows.record([row("a", 1.0)])
    with pytest.raises(hetbench.InputError, match="does not exist") as refusal:
        rows.close(interrupted=False)
    assert refusal.value.run.results == [row("a", 1.0)]
