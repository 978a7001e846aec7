"""Terminal output: the console, the style of all tables, and the tables of a run."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hetbench.report import sections
from hetbench.results.row import Row
from hetbench.results.run import Run

PIPED_WIDTH = 100
VERDICT_STYLES = {"verified": "green", "wrong": "bold red", "failed": "bold red", "skipped": "dim"}


def open_console() -> Console:
    """A console on standard output. Names come from users, so nothing in them is read as markup."""
    console = Console(markup=False, highlight=False, emoji=False)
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


def print_run(console: Console, run: Run) -> None:
    """For each workload, print the verdicts and speed-ups, and then where the time went."""
    if not console.is_terminal:  # where there is room, a row stays on one line
        console.width += max((len(row.options_label) for row in run.results), default=0)
        if len(hosts := {row.host or "" for row in run.results}) > 1:
            console.width += max(map(len, hosts)) + len("/**")
    for section in sections.sections_of(run):
        console.print(section.title, style="bold", end="  ")
        console.print(*section.lines, "", sep="\n", soft_wrap=True)
        for grid in section.grids:
            table = plain_table(grid.text_columns, grid.number_columns)
            for cells in grid.rows:
                table.add_row(*(Text(cell, VERDICT_STYLES.get(cell, "")) for cell in cells))
            console.print(table, "")
        if section.notes:
            console.print(*section.notes, "", sep="\n")
    named = (row for row in run.results if row.device_name)
    for line in dict.fromkeys(_legend(row, run) for row in named):
        console.print(line)


def _legend(row: Row, run: Run) -> str:
    place = row.place_label(run.results)
    host = f", in {row.host}" if row.device_class and place == row.device_label else ""
    return f"{place}: {row.device_name}{host}"
