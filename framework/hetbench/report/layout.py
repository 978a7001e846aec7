"""The look that all terminal output shares."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

PIPED_WIDTH = 100


def open_console() -> Console:
    """Standard output. Names come from users, so nothing in them is read as markup."""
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
