"""A diff as a terminal table, and as Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from hetbench.report import units
from hetbench.report.labels import Labels, variant_name
from hetbench.report.sections import Grid
from hetbench.report.terminal import plain_table, print_table
from hetbench.results.diff import CONFIDENCE, Change, TimeChange
from hetbench.results.grouping import grouped

TEXT_COLUMNS = ("workload", "variant", "verdict", "moved", "time")
NUMBER_COLUMNS = ("old", "new", "new/old", f"{CONFIDENCE:.0%} interval")
STYLES = {"faster": "green", "mended": "green", "slower": "bold red", "broken": "bold red"}


def print_changes(console: Console, changes: Sequence[Change]) -> None:
    names = _names(changes)
    grid = _grid(changes, names)
    table = plain_table(grid.text_columns, grid.number_columns)
    for cells in grid.rows:
        table.add_row(*cells, style=STYLES.get(cells[TEXT_COLUMNS.index("verdict")]))
    print_table(console, table)
    console.print()
    for note in _notes(changes, names):
        console.print(Text(note), soft_wrap=True)
    console.print(_tally(changes), soft_wrap=True)


def changes_markdown(changes: Sequence[Change]) -> str:
    names = _names(changes)
    grid = _grid(changes, names)
    lines = [
        (*grid.text_columns, *grid.number_columns),
        ("---",) * len(grid.text_columns) + ("--:",) * len(grid.number_columns),
        *(tuple(map(_escape, cells)) for cells in grid.rows),
    ]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    notes = "".join(f"- {_escape(note)}\n" for note in _notes(changes, names))
    return f"**{_tally(changes)}**\n\n{table}\n{notes}"


def _grid(changes: Sequence[Change], names: Sequence[tuple[str, str]]) -> Grid:
    """The table, without the columns that are empty in every line."""
    whole = Grid(TEXT_COLUMNS, NUMBER_COLUMNS, list(_lines(changes, names)))
    kept = {
        heading: cells
        for heading, *cells in whole.columns()
        if not cells or set(cells) - {"", units.NOTHING}
    }
    return Grid(
        [heading for heading in TEXT_COLUMNS if heading in kept],
        [heading for heading in NUMBER_COLUMNS if heading in kept],
        list(zip(*kept.values(), strict=True)),
    )


def _names(changes: Sequence[Change]) -> list[tuple[str, str]]:
    """Each change's workload and variant, with whatever tells it from the others."""
    rows = [change.row for change in changes]
    labels = Labels(rows)
    in_several_places = {
        variant: Labels(group)
        for variant, group in grouped(rows, lambda row: row.variant).items()
        if len({(row.host, row.device_label) for row in group}) > 1
    }
    names = []
    for row in rows:
        if row.device and (places := in_several_places.get(row.variant)):
            variant = f"{row.variant_label} on {places.place(row)}"
        else:
            variant = variant_name(row)
        names.append((f"{row.plugin} {labels.workload(row)}", variant))
    return names


def _lines(changes: Sequence[Change], names: Sequence[tuple[str, str]]) -> Iterator[list[str]]:
    """The cells of a line for each time that was judged, or of one line if none was."""
    for change, name in zip(changes, names, strict=True):
        moved = change.moved
        unjudged = TimeChange("total", change.verdict, 0.0, None)
        for metric, verdict, ratio, interval, _ in change.times or [unjudged]:
            seconds = [getattr(row, metric, None) for row in (change.old, change.new)]
            is_deciding = verdict == change.verdict
            yield [
                *name,
                verdict,
                moved if moved and is_deciding else "",
                metric,
                *map(units.duration, seconds),
                f"{ratio:.3f}" if ratio else units.NOTHING,
                "{:.3f} to {:.3f}".format(*interval) if interval else units.NOTHING,
            ]
            moved = None if is_deciding else moved


def _notes(changes: Sequence[Change], names: Sequence[tuple[str, str]]) -> list[str]:
    pairs = zip(changes, names, strict=True)
    notes = (f"{', '.join(name)}: {change.note}" for change, name in pairs if change.note)
    return list(dict.fromkeys(notes))


def _tally(changes: Sequence[Change]) -> str:
    counts = Counter(change.verdict for change in changes)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()) or "no rows"


def _escape(text: str) -> str:
    """Write Markdown's special characters as HTML character references, so they stay text."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#!\r\n]|:(?=\S)", lambda mark: f"&#{ord(mark[0])};", text)
