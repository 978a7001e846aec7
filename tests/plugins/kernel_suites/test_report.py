"""The scores as they are printed."""

from hetbench import Run
from kernel_suites.report import print_scores
from kernel_suites.scores import Scores
from rows import row


def printed(capsys, seconds):
    rows = [row("reference", 3.0), row("candidate", seconds, params={"candidate": "mine.py"})]
    print_scores(Scores(Run(rows), {"w": "w"}))
    return [line.split() for line in capsys.readouterr().out.splitlines()]


def test_a_column_that_is_empty_in_every_row_is_left_out(capsys):
    heading, *_, totals, _, _ = printed(capsys, None)
    assert heading == ["problem", "candidate", "verdict"] and totals[-1] == "fast_2"
    heading, cells, *_, totals, _, _ = printed(capsys, 1.5)
    assert heading[3:] == ["ms", "vs", "eager"] and totals[-1] == "mean"
    assert cells[:5] == ["w", "mine.py", "verified", "1,500", "2×"]
