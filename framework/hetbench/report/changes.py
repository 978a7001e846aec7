"""A diff as a terminal table, and as Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from hetbench.report import units
from hetbench.report.terminal import plain_table
from hetbench.results.diff import CONFIDENCE, Change

TEXT_COLUMNS = ("workload", "variant", "verdict", "moved")
NUMBER_COLUMNS = ("old", "new", "new/old", f"{CONFIDENCE:.0%} interval")
STYLES = {"faster": "green", "mended": "green", "slower": "bold red", "broken": "bold red"}


def print_changes(console: Console, changes: Sequence[Change]) -> None:
    table = plain_table(TEXT_COLUMNS, NUMBER_COLUMNS)
    for change in changes:
        table.add_row(*_cells(change, changes), style=STYLES.get(change.verdict))
    console.print(table, "")
    for note in _notes(changes):
        console.print(Text(note))
    console.print(_tally(changes))


def changes_markdown(changes: Sequence[Change]) -> str:
    lines = [
        (*TEXT_COLUMNS, *NUMBER_COLUMNS),
        ("---",) * len(TEXT_COLUMNS) + ("--:",) * len(NUMBER_COLUMNS),
        *(tuple(map(_escape, _cells(change, changes))) for change in changes),
    ]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    notes = "".join(f"- {_escape(note)}\n" for note in _notes(changes))
    return f"**{_tally(changes)}**\n\n{table}\n{notes}"


def _names(change: Change, changes: Sequence[Change]) -> tuple[str, str]:
    row = change.row
    workload = row.workload_label([other.row for other in changes])
    same_variant = [other.row for other in changes if other.row.variant == row.variant]
    devices = {(other.host, other.device_label) for other in same_variant}
    device = f" on {row.place_label(same_variant)}" if row.device and len(devices) > 1 else ""
    if not device and row.device_kind == "cpu" and row.device != "cpu":
        device = " (CPU)"
    return f"{row.plugin} {workload}", row.variant_label + device


def _cells(change: Change, changes: Sequence[Change]) -> list[str]:
    times = [units.duration(row.total if row else None) for row in (change.old, change.new)]
    interval = "{:.3f} to {:.3f}".format(*change.interval) if change.interval else units.NOTHING
    ratio = f"{change.ratio:.3f}" if change.ratio else units.NOTHING
    return [*_names(change, changes), change.verdict, change.moved or "", *times, ratio, interval]


def _notes(changes: Sequence[Change]) -> list[str]:
    notes = (f"{', '.join(_names(c, changes))}: {c.note}" for c in changes if c.note)
    return list(dict.fromkeys(notes))


def _tally(changes: Sequence[Change]) -> str:
    counts = Counter(change.verdict for change in changes)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) or "no rows"


def _escape(text: str) -> str:
    """Write Markdown's special characters as HTML character references, so they stay text."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#!\r\n]|:(?=\S)", lambda mark: f"&#{ord(mark[0])};", text)
