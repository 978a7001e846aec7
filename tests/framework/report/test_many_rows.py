"""Work is in proportion to the rows, and the shortcuts give what comparing all rows would."""

import io
import random
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import hetbench
from hetbench import Run
from hetbench.report import page
from hetbench.report.changes import changes_markdown, print_changes
from hetbench.report.labels import Labels, settings_of
from hetbench.report.page import charts, roofline
from hetbench.report.terminal import open_console
from hetbench.results.grouping import input_key
from rows import row

PACKAGE = str(Path(hetbench.__file__).parent)
VARIANTS = {"reference": "cpu", "cpu": "cpu", "cuda": "gpu"}
# What tells each set of three rows from the others.
SWEEPS = {
    "options": lambda n: {"options": {"b": n}, "options_given": ["b"], "kernels": {f"k{n}": 1.0}},
    "sizes": lambda n: {"params": {"n": n}, "input_digest": f"sha256:{n}"},
    "workloads": lambda n: {"workload": f"w{n}", "input_digest": f"sha256:{n}"},
    "hosts": lambda n: {"host": f"h{n}", "device_class": "class", "device_id": f"{n}"},
}


def diff(run, _):
    print_changes(open_console(io.StringIO()), changes := hetbench.diff_runs(run, run))
    changes_markdown(changes)


OUTPUTS = {
    "tables": lambda run, _: run._repr_mimebundle_(),
    "csv": Run.save_csv,
    "diff": diff,
    "report": lambda run, path: page.write_page({"run": run}, path),
}


def lines_run(output, sweep, count, path):
    """How many lines of hetbench's code it takes. Each turn of a comprehension counts as one."""
    common = {"warnings": ["a warning"], "work_amounts": {"copy": 1, "float32": 1}}
    rows = [
        row(variant, 1.0 + n, kind, processes=2, device_name=kind, **common, **SWEEPS[sweep](n))
        for n in range(1, count + 1)
        for variant, kind in VARIANTS.items()
    ]
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        lines += event == "line"
        return trace if frame.f_code.co_filename.startswith(PACKAGE) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        OUTPUTS[output](Run(rows), path)
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize("sweep", SWEEPS)
@pytest.mark.parametrize("output", OUTPUTS)
def test_each_further_row_takes_the_same_work(tmp_path, monkeypatch, output, sweep):
    axes = MagicMock(get_xlim=lambda: (1, 2), get_ylim=lambda: (1, 2))
    axes.plot.return_value = [axes]
    for module in (charts, roofline):  # drawing is slow, and its lines are not counted
        monkeypatch.setattr(module, "new_figure", lambda _: (axes, axes))
    monkeypatch.setattr(page, "figure_html", lambda _: "<svg/>")
    few, more, most = (lines_run(output, sweep, n, tmp_path / "out") for n in (10, 20, 30))
    assert 0 < most - more <= 1.01 * (more - few)


def random_rows(seed):
    rng = random.Random(seed)
    return [
        row(
            variant := rng.choice(list(VARIANTS)),
            rng.choice([None, rng.random(), rng.random()]),
            VARIANTS[variant],
            workload=rng.choice("wwx"),
            params=rng.choice([{}, {"n": 1}, {"n": 1}, {"n": [2]}, {"n": 1, "m": None}]),
            options={"b": rng.randrange(2)},
            host=rng.choice([None, "a", "a", "b", "c"]),
        )
        for _ in range(rng.choice([2, 4, 60]))
    ]


@pytest.mark.parametrize("seed", range(30))
def test_labels_and_baselines_are_those_of_a_search_of_all_rows(seed):
    rows = random_rows(seed)
    run, labels = Run(rows), Labels(rows)
    for asked in rows:
        same_name = [r for r in rows if (r.plugin, r.workload) == (asked.plugin, asked.workload)]
        shown = [
            f"{key}={value}"
            for key, value in settings_of(asked).items()
            if any(settings_of(other).get(key) != value for other in same_name)
        ]
        assert labels.workload(asked) == " ".join([asked.workload, *shown])
        has_other_host = any(r.device and r.host not in (None, asked.host) for r in rows)
        prefix = f"{asked.host}/" if asked.host and asked.device and has_other_host else ""
        assert labels.place(asked) == (asked.device_label and prefix + asked.device_label)
        timed = [peer for peer in rows if peer.time and input_key(peer) == input_key(asked)]
        ran_here = [(peer.variant, peer.options) for peer in timed if peer.host == asked.host]
        peers = [p for p in timed if p.host == asked.host or (p.variant, p.options) not in ran_here]
        peers.sort(key=lambda peer: peer.time)
        assert run.best_cpu(asked) is next((p for p in peers if p.device_kind == "cpu"), None)
        assert run.reference(asked) is next((p for p in peers if p.variant == "reference"), None)
