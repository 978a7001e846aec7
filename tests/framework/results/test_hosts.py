"""Rows of several hosts in one run."""

import io

from rich.console import Console

import hetbench
from hetbench.report.changes import changes_markdown
from hetbench.report.terminal import print_run
from rows import row


def on(host, variant, total, kind="cpu", **fields):
    return row(variant, total, kind, host=host, device_class=kind, device_name=kind, **fields)


RUN = hetbench.Run(
    [
        on("a", "reference", 8.0),
        on("a", "cpu", 4.0),
        on("a", "cuda", 1.0, "gpu"),
        on("<b>", "reference", 6.0),
        on("<b>", "cuda", 0.5, "gpu"),
        on("c", "cpu", 2.0),
    ]
)


def test_baselines_are_of_the_same_host_unless_it_did_not_run_them():
    frame = RUN.to_frame().query("variant == 'cuda'")
    assert frame.host.tolist() == frame.reference_host.tolist() == ["a", "<b>"]
    assert frame.speedup_over_reference.tolist() == [8, 12]
    # <b>'s only CPU row is the reference, which would flatter its GPU.
    assert frame.best_cpu_host.tolist() == ["a", "c"]
    assert frame.speedup_over_cpu.tolist() == [4, 4]


def test_the_terminal_and_the_page_say_whose_a_baseline_is(tmp_path):
    print_run(Console(file=(text := io.StringIO()), markup=False, width=100), RUN)
    hetbench.save_report({"run": RUN}, tmp_path / "page.html")
    note = "vs best CPU on <b> is over another host's row: cpu on c/cpu"
    assert note in text.getvalue()
    lines = [line for line in text.getvalue().splitlines() if "cuda:0" in line and "×" in line]
    assert [(line.split()[1], line.count("*")) for line in lines] == [
        ("a/cuda:0", 0),
        ("<b>/cuda:0", 1),
    ]
    page = (tmp_path / "page.html").read_text()
    assert note.replace("<b>", "&lt;b&gt;").replace("'", "&#39;") in page
    assert "<b>" not in page
    assert '<th class="number">gpu in a</th>' in page


def test_a_diff_pairs_each_host_with_itself():
    changes = hetbench.diff_runs(RUN, hetbench.Run(RUN.results[::-1]))
    assert [(change.old.host, change.times[0].ratio) for change in changes] == [
        (change.new.host, 1) for change in changes
    ]
    assert "cpu on c/cpu" in changes_markdown(changes)
    (moved,) = hetbench.diff_runs(*(hetbench.Run([on(host, "cpu", 1.0)]) for host in "ab"))
    assert "from host a to b" in moved.note


def test_a_sweep_that_devices_of_one_class_shared_has_one_winner():
    given = {"options_given": ["block"]}
    slow = on("a", "cuda", 2.0, "gpu", options={"block": 1}, **given)
    fast = on("b", "cuda", 1.0, "gpu", options={"block": 2}, device="cuda:1", **given)
    (sweep,) = hetbench.Run([slow, fast]).sweeps()
    assert sweep.ranked == [fast, slow]
