"""`--metric`, and the rates of declared work."""

import dataclasses
import json

import pytest

import hetbench
from hetbench import InputError, InputWarning, PluginError, Run
from hetbench.report.sections import sections_of
from in_process import bench_in_process
from rows import row, split_row
from support import TOYS, assert_refused

# The GPU rows are the faster by kernel, and the slower by total.
RUN = Run(
    [
        split_row("reference", 8.0, 8.0, "cpu"),
        split_row("cuda", 16.0, 1.0, options={"n": 1}, options_given=("n",)),
        split_row("cuda", 12.0, 2.0, options={"n": 2}, options_given=("n",)),
        split_row("torch", 4.0, None),
    ]
)


@pytest.mark.parametrize(
    ("metric", "speedups", "best"), [("total", [1, 0.5, 2 / 3, 2], 2), ("kernel", [1, 8, 4, 0], 1)]
)
def test_the_metric_decides_throughput_speedups_and_winners(tmp_path, metric, speedups, best):
    RUN.with_metric(metric).save_json(tmp_path / "run.json")
    run = hetbench.load_run(tmp_path / "run.json")
    frame = run.to_frame().fillna(0)
    assert frame.speedup_over_reference.tolist() == frame.speedup_over_cpu.tolist() == speedups
    assert frame.throughput.tolist() == pytest.approx([10 / 8 * speedup for speedup in speedups])
    assert frame.speedup_over_cpu_low[1] == pytest.approx(speedups[1])
    assert run.sweeps()[0].best.options == {"n": best}
    (section,) = sections_of(run)
    assert f"speed-ups are of {metric}" in section.grids[0].caption
    assert f"longer in {metric}" in section.notes[-1]
    assert section.grids[0].rows[1][3:5] == ["16.0 s ±0.01%", "1.00 s ±0.01%"]
    assert section.grids[0].rows[3][4] == "unknown"


def test_a_plugin_declares_the_default_and_the_flag_overrides_it(tmp_path):
    text = (TOYS / "faulty.py").read_text()
    (plugin := tmp_path / "toy.py").write_text(text.replace('"faulty",', '"toy", metric="kernel",'))
    file, options = tmp_path / "run.json", {"variants": ["right"], "quick": True}
    (declared,) = hetbench.compare(plugin, json=file, **options).results
    assert (declared.metric, declared.clock) == ("kernel", "wall")
    assert declared.kernel_interval == declared.interval
    (resumed,) = hetbench.compare(plugin, resume=file, metric="total", **options).results
    assert (resumed.metric, resumed.samples) == ("total", declared.samples)
    done = bench_in_process("compare", "--plugin", plugin, "--metric=wall")
    assert_refused(done, "unknown metric 'wall'; choose from: total, kernel")
    with pytest.raises(PluginError, match="unknown metric"):
        dataclasses.replace(hetbench.installed_plugins()["motif_pb"], metric="wall")


def test_a_change_of_clock_is_no_change_of_speed():
    old = Run([split_row("cuda", 1.0, 0.5)])
    for total, verdict, moved in ((1.0, "same", None), (2.0, "slower", "unknown")):
        new = Run([split_row("cuda", total, 0.01, clock="held events", metric="kernel")])
        (change,) = hetbench.diff_runs(old, new)
        assert (change.verdict, change.moved, change.times[0].ratio) == (verdict, moved, total)
        assert "another clock" in change.note


def test_the_small_step_of_total_between_the_clocks_is_no_verdict():
    before, held = Run([split_row("cuda", 400e-6, 200e-6)]), {"clock": "held events"}
    after = Run([split_row("cuda", 450e-6, 180e-6, **held)])
    same_clock = Run([split_row("cuda", 400e-6, 180e-6, **held)])
    pairs = ((before, after), (after, before), (same_clock, after))
    verdicts = [hetbench.diff_runs(*pair)[0].verdict for pair in pairs]
    assert verdicts == ["inconclusive", "inconclusive", "slower"]


def with_work(tmp_path, work):
    text = (
        (TOYS / "faulty.py").read_text().replace("Workload, hookimpl", "Work, Workload, hookimpl")
    )
    (tmp_path / "toy.py").write_text(f"{text}\n@hookimpl\ndef work():\n    return {work}\n")
    return hetbench.compare(tmp_path / "toy.py", variants=["right"], quick=True)


def test_operations_and_bytes_give_rates_and_the_share_of_the_nearer_ceiling(tmp_path, monkeypatch):
    rates = {"float32": 1e12, "float64": 1e11, "copy": 1e10}
    monkeypatch.setattr("hetbench.session.session.cached_ceilings", lambda *_: rates)
    run = with_work(tmp_path, "[Work('float32', 5000), Work('memory', 70), Work('float64', 100)]")
    (one,) = run.results
    assert (one.flops_per_second, one.bytes_per_second) == (5100 / one.kernel, 70 / one.kernel)
    assert (one.ceiling, one.ceiling_share) == ("copy", pytest.approx(70 / one.kernel / 1e10))
    grid = next(sections_of(run)).grids[2]
    assert grid.number_columns == ["GFLOP/s", "GB/s", "of nearer ceiling"]
    assert grid.rows[0][-1].endswith("% of memory")


def test_unknown_work_gets_a_warning_and_a_bad_amount_is_refused(tmp_path):
    with pytest.warns(InputWarning, match="unknown ceiling 'flops'; choose from: float32, float64"):
        assert with_work(tmp_path, "Work('flops', 1)").ok
    with pytest.raises(PluginError, match="finite number"):
        with_work(tmp_path, "Work('float32', float('nan'))")


@pytest.mark.parametrize(
    ("size", "cache", "warns"), [(1000, "warm", True), (1000, "cold", False), (9000, "warm", False)]
)
def test_warm_data_that_fitted_in_l2_gets_a_warning(size, cache, warns):
    fields = {"work_amounts": {"copy": 10 * size}, "peak_device_bytes": size, "l2_bytes": 4000}
    (section,) = sections_of(Run([row("cuda", 1.0, "gpu", cache=cache, **fields)]))
    assert any("fits in the L2 cache of cuda:0" in note for note in section.notes) == warns


@pytest.mark.parametrize(
    "damage", [{"metric": "wall"}, {"work_amounts": {"copy": "x"}}, {"ceiling_rates": [1]}]
)
def test_damaged_new_fields_are_refused(tmp_path, damage):
    content = RUN.to_dict()
    content["results"][0] |= damage
    (tmp_path / "run.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"no valid '{next(iter(damage))}'"):
        hetbench.load_run(tmp_path / "run.json")
