"""Speed-ups over a named variant."""

import msgspec
import pytest

import hetbench
from hetbench import Benchmark, InputError


def doubling(**declared):
    benchmark = Benchmark("double", **declared)
    benchmark.inputs(lambda rng: {"x": rng.random(100)})
    benchmark.reference(lambda x: 2 * x)
    benchmark.variant("cpu", name="vendor")(lambda x: x + x)
    benchmark.variant("cpu", name="mine")(lambda x: x * 2)
    return benchmark


def test_the_baseline_runs_too_and_its_speed_ups_have_intervals(tmp_path):
    settings = {"variants": ["mine"], "processes": 3, "quick": True, "json": tmp_path / "run.json"}
    hetbench.compare(doubling(), baseline="vendor", **settings)
    run = hetbench.load_run(tmp_path / "run.json")
    mine, vendor = run.results
    assert run.baseline(mine) is vendor
    assert "vs vendor" in str(run)
    cells = run.to_frame().iloc[0]
    assert cells["speedup_over_baseline"] == vendor.total / mine.total
    assert cells["speedup_over_baseline_low"] < cells["speedup_over_baseline_high"]


def test_a_plugin_has_a_default_and_an_unknown_name_is_refused():
    run = hetbench.compare(doubling(baseline="mine"), quick=True)
    assert {run.baseline(row).variant for row in run.results} == {"mine"}
    with pytest.raises(InputError, match="unknown variant 'cublas'"):
        hetbench.compare(doubling(), baseline="cublas")
    with pytest.raises(hetbench.PluginError, match="unknown baseline 'cublas'"):
        hetbench.compare(doubling(baseline="cublas"))


def test_a_row_is_compared_on_its_own_card_and_a_reference_there_is_no_cpu():
    (row,) = hetbench.compare(doubling(), variants=["mine"], quick=True).results

    def on(variant, card, seconds):
        place = {"device": f"cuda:{card}", "device_id": card, "device_kind": "gpu"}
        times = {**row.seconds, "total": seconds}
        return msgspec.structs.replace(row, variant=variant, seconds=times, **place)

    rows = [on("reference", "0", 9), on("vendor", "0", 2), on("vendor", "1", 4), on("mine", "1", 1)]
    run = hetbench.Run(rows, {"baseline": "vendor"})
    assert run.speedup(rows[3], run.baseline(rows[3])) == 4
    assert run.best_cpu(rows[3]) is None
