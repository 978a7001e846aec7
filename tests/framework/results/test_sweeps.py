import json

import pytest

from hetbench import InputError, Run, diff_runs, load_run
from hetbench.report.sections import sections_of
from rows import row


def point(block, total, given=True, **fields):
    options = {"options": {"block": block}, "options_given": ("block",) * given}
    return row("cuda", total, "gpu", **{"spread": 0.01, "seed": block, **options, **fields})


def verdict(*rows):
    return next(sections_of(Run(rows))).notes[-1]


def test_a_clear_winner_is_named_with_its_margin():
    rows = [point(64, 3.0), point(128, 1.0), point(256, 1.5), point(512, None)]
    (sweep,) = Run(rows).sweeps()
    assert (sweep.best, sweep.tied) == (rows[1], [])
    assert sweep.interval[0] < sweep.margin == pytest.approx(1.5, rel=0.03)
    assert verdict(*rows).startswith("best of cuda on cuda:0: block=128; the next, block=256")
    assert "noise" not in verdict(*rows)


def test_a_margin_within_the_noise_is_not_a_win():
    rows = [point(64, 1.0, spread=0.2), point(128, 1.01, spread=0.2), point(256, 9.0)]
    assert "No clear winner" in verdict(*rows)
    assert "256" not in verdict(*rows)
    assert "may be noise" in verdict(point(64, 1.0, processes=1), point(128, 2.0, processes=1))
    assert "the only one verified" in verdict(point(64, 1.0), point(128, None))


def test_equal_options_seldom_have_a_clear_winner():
    trials = [[point(b, 1.0, seed=1000 * n + b) for b in range(6)] for n in range(200)]
    assert sum(not Run(rows).sweeps()[0].tied for rows in trials) <= 10


def test_sweeps_are_kept_apart_by_device_cache_and_input():
    kinds = [{}, {"device": "cuda:1"}, {"cache": "cold"}, {"input_digest": "sha256:1"}]
    rows = [point(block, 1.0, **kind) for kind in kinds for block in (1, 2)]
    assert [len(sweep.ranked) for sweep in Run(rows).sweeps()] == [2] * 4


def pairs(old, new):
    changes = diff_runs(Run(old), Run(new))
    return [tuple(r and r.options.get("block", "none") for r in (c.old, c.new)) for c in changes]


def test_a_diff_pairs_rows_by_the_options_that_were_set():
    sweep = [point(64, 1.0), point(128, 2.0)]
    assert pairs(sweep, sweep[::-1]) == [(128, 128), (64, 64)]
    assert pairs([point(128, 2.0, given=False)], sweep) == [(None, 64), (128, 128)]
    assert pairs(sweep[:1], sweep[1:]) == [(None, 128), (64, None)]


def test_a_diff_judges_a_changed_default_and_a_file_from_before_options():
    new = [point(256, 2.0, given=False)]
    (change,) = diff_runs(Run([point(128, 1.0, given=False)]), Run(new))
    assert (change.verdict, change.note) == ("slower", "block from 128 to 256")
    assert pairs([row("cuda", 1.0, "gpu")], new) == [("none", 256)]


def test_options_survive_the_result_file_and_malformed_ones_are_refused(tmp_path):
    run, path = Run([point(64, 1.0)]), tmp_path / "run.json"
    run.save_json(path)
    assert load_run(path).results == run.results
    content = run.to_dict()
    content["results"][0]["options"] = {}
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="options_given"):
        load_run(path)
