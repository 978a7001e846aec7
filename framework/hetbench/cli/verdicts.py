"""How `bench diff` and `bench compare --against` show their changes, and with what exit status."""

from collections.abc import Sequence
from pathlib import Path

import typer

from hetbench.report.changes import changes_markdown, print_changes
from hetbench.report.terminal import open_console
from hetbench.results.diff import Change
from hetbench.support.errors import HetbenchError, InputError
from hetbench.support.files import write_whole


def show_changes(changes: Sequence[Change], markdown: Path | None) -> None:
    try:
        if markdown:
            with write_whole(markdown) as stream:
                stream.write(changes_markdown(changes).encode(errors="backslashreplace"))
    finally:
        print_changes(open_console(), changes)


def exit_by_verdicts(changes: Sequence[Change], *, strict: bool) -> None:
    if any(change.is_regression for change in changes):
        raise typer.Exit(1)
    if not any(change.row.total for change in changes):
        raise InputError("no variant was measured, so nothing is compared")
    if strict and any(change.is_undecided for change in changes):
        raise HetbenchError("a time is inconclusive, which --strict does not allow")
    if strict and not all(change.times or change.is_excused for change in changes):
        raise HetbenchError("a row could not be compared, which --strict does not allow")
