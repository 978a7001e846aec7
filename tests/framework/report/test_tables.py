"""Which columns a run's tables have, and how they fit a terminal."""

import io

import pytest
from rich.console import Console

from hetbench import Run, diff_runs
from hetbench.report.changes import changes_markdown
from hetbench.report.sections import sections_of
from hetbench.report.terminal import print_run
from rows import row, split_row

REFERENCE, CPU, CUDA = row("reference", 8.0), row("cpu", 4.0), split_row("cuda", 2.0, 1.0)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([REFERENCE, CPU, CUDA], ["total", "kernel", "items/s", "vs ref", "vs best CPU"]),
        ([REFERENCE, CUDA], ["total", "kernel", "items/s", "vs ref"]),
        ([CPU, CUDA], ["total", "kernel", "items/s", "vs best CPU"]),
        ([CUDA], ["total", "kernel", "items/s"]),
        ([REFERENCE, row("cuda", None, "gpu")], ["total", "items/s"]),
        ([row("cpu", 1.0, metric="kernel", largest_error=1.0)], ["kernel", "items/s", "max error"]),
        ([row("cuda", None, "gpu", largest_error=1.0)], []),
    ],
)
def test_a_column_that_says_nothing_for_the_run_is_left_out(rows, columns):
    verdicts = next(sections_of(Run(rows))).grids[0]
    assert verdicts.number_columns == columns
    assert ("speed-ups" in verdicts.caption) == any(name.startswith("vs") for name in columns)


def test_a_phase_that_no_row_has_is_left_out():
    phases = next(sections_of(Run([REFERENCE, CPU]))).grids[1]
    assert phases.number_columns == ["kernel", "samples", "processes"]


def test_a_diff_has_no_empty_column_either():
    def headings(new):
        table = changes_markdown(diff_runs(Run([CPU]), Run([new]))).splitlines()[2]
        return table.strip("| ").split(" | ")[3:]

    assert headings(CPU) == ["time", "old", "new", "new/old", "99% interval"]
    assert headings(row("cpu", None)) == ["time", "old"]


@pytest.mark.parametrize("width", [50, 60, 80, 120])
def test_in_a_narrow_terminal_no_figure_is_folded_or_lost(width):
    run = Run([REFERENCE, CPU, CUDA, row("bad", None)])
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system=None)
    print_run(console, run)
    lines = console.file.getvalue().splitlines()
    for variant, *cells in next(sections_of(run)).grids[0].rows:
        shown = "".join(line for line in lines if line.startswith(variant))
        assert all(cell in shown for cell in cells)
