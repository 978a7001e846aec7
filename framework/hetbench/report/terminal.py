"""Terminal output: the console, the style of all tables, and the tables of a run."""

import itertools
import sys
from collections.abc import Sequence
from typing import IO, Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hetbench.report import sections
from hetbench.report.labels import Labels, variant_name
from hetbench.report.summary import summary_sentences, summary_table
from hetbench.results.grouping import grouped
from hetbench.results.row import Row
from hetbench.results.run import Results

PIPED_WIDTH = 100
COLUMN_GAP = 2  # the spaces that rich puts between two columns
VERDICT_STYLES = {"verified": "green", "wrong": "bold red", "failed": "bold red", "skipped": "dim"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Leave the exit status to the command. rich's own would be 1."""
        raise BrokenPipeError


def open_console(file: IO[str] | None = None) -> Console:
    """A console, by default on standard output. Nothing in users' names is read as markup."""
    plain: dict[str, Any] = {"file": file, "force_terminal": False, "force_jupyter": False}
    console = _Console(markup=False, highlight=False, emoji=False, **(plain if file else {}))
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def plain_table(text_columns: Sequence[str], number_columns: Sequence[str] = ()) -> Table:
    """A table with no rules, whose cells fold and are never cut."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in text_columns:
        table.add_column(heading, overflow="fold")
    for heading in number_columns:
        table.add_column(heading, justify="right", overflow="fold")
    return table


def print_table(console: Console, table: Table) -> None:
    """In a file or a pipe, each row stays on one line, however long it is."""
    if not console.is_terminal:
        unlimited = console.options.update_width(sys.maxsize)
        table.width = console.measure(table, options=unlimited).maximum
    console.print(table, crop=console.is_terminal)


def print_run(console: Console, run: Results) -> None:
    """Print each workload's verdicts, speed-ups and phases; and after several, a summary."""
    print_sections(console, shown := list(sections.sections_of(run)))
    named, labels = (row for row in run.results if row.device_name), Labels(run.results)
    for line in dict.fromkeys(_legend(row, labels) for row in named):
        console.print(line)
    if len(shown) > 1 and any(row.seconds for row in run.results):
        rows = summary_rows(run)
        console.print(f"\n{rows[0][1].plugin} summary\n", style="bold")
        _print_grid(console, summary_table(rows))
        console.print(*summary_sentences(rows), sep="\n")


def print_sections(console: Console, shown: Sequence[sections.Section]) -> None:
    for section in shown:
        console.print(section.title, style="bold", end="  ")
        console.print(*section.lines, "", sep="\n", soft_wrap=True)
        for grid in section.grids:
            _print_grid(console, grid)
        if section.notes:
            console.print(*section.notes, "", sep="\n")


def summary_rows(run: Results) -> list[tuple[str, Row]]:
    devices = {
        variant: {row.device_class or row.device for row in rows}
        for variant, rows in grouped(run.results, lambda row: row.variant).items()
    }
    return [(_column(row, len(devices[row.variant])), row) for row in run.results]


def _print_grid(console: Console, grid: sections.Grid) -> None:
    if grid.caption:
        console.print(grid.caption, style="dim")
    for part in _parts(grid, console.width) if console.is_terminal else [grid]:
        table = plain_table(part.text_columns, part.number_columns)
        for cells in part.rows:
            table.add_row(*(Text(cell, VERDICT_STYLES.get(cell, "")) for cell in cells))
        print_table(console, table)
        console.print()


def _parts(grid: sections.Grid, width: int) -> list[sections.Grid]:
    """The grid as tables that fit the width, so that no number folds. Each has the text columns."""
    text_count = len(grid.text_columns)
    widths = [max(map(cell_len, column)) + COLUMN_GAP for column in grid.columns()]
    room = width + COLUMN_GAP - min(sum(widths[:text_count]), 2 * width // 3)
    starts = [text_count]
    for column in range(text_count + 1, len(widths)):
        if sum(widths[starts[-1] : column + 1]) > room:
            starts.append(column)
    return [
        sections.Grid(
            grid.text_columns,
            grid.number_columns[start - text_count : end - text_count],
            [[*cells[:text_count], *cells[start:end]] for cells in grid.rows],
        )
        for start, end in itertools.pairwise([*starts, len(widths)])
    ]


def _column(row: Row, device_count: int) -> str:
    """A variant's name in the summary, with its device if that tells it from another column."""
    if row.device and device_count > 1:
        return f"{row.variant_label} on {row.device_class or row.device_label}"
    return variant_name(row)


def _legend(row: Row, labels: Labels) -> str:
    place = labels.place(row)
    host = f", in {row.host}" if row.device_class and place == row.device_label else ""
    return f"{place}: {row.device_name}{host}"
