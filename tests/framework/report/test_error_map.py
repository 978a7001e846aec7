"""A wrong row's picture, from the worker through the result file to the page."""

import re

import numpy as np

import hetbench
from hetbench import ErrorMap, error_map_html
from hetbench.report.error_map import SHADES


def painted(html):
    """The colour of each cell that has one, by its row and column."""
    return {
        (int(y), int(x) + step): colour
        for colour, path in re.findall(r'<path fill="(.*?)" d="(.*?)"', html)
        for x, y, width in re.findall(r"M(\d+) (\d+)h(\d+)v1H\1z", path)
        for step in range(int(width))
    }


def test_a_missed_last_tile_is_painted_in_the_report(tmp_path):
    add = hetbench.Benchmark("add")
    add.inputs(lambda rng: {"x": rng.random((64, 100), np.float32)})
    add.reference(lambda x: x + 1)
    add.variant("cpu", name="tiled")(lambda x: x + (np.arange(100) < 96))
    run = hetbench.compare(add, verify_only=True, json=tmp_path / "run.json")
    stored = hetbench.load_run(tmp_path / "run.json")
    assert [row.error_map for row in stored.results] == [None, run.results[1].error_map]
    hetbench.save_report({"run": stored}, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "output (64×100), in cells of 4×4." in page
    assert painted(page) == {(y, 24): SHADES[-1].colour for y in range(16)}


def test_each_share_has_its_shade_and_a_name_stays_text():
    shares = ((0, 1e-9, 0.01, 0.01), (0.5, 0, 1, 0))
    html = error_map_html(ErrorMap("<b>", (2, 9, 4), (0, 2), (1, 1), shares))
    shades = {(0, 1): 0, (0, 2): 1, (0, 3): 1, (1, 0): 2, (1, 2): 3}
    assert painted(html) == {cell: SHADES[number].colour for cell, number in shades.items()}
    assert "<b>" not in html and "axis 0 down and axis 2 across" in html
