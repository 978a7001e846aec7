"""`bench diff` and `bench report`, the commands that read result files."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hetbench.cli.options import MetricName
from hetbench.report import save_report
from hetbench.report.changes import changes_markdown, print_changes
from hetbench.report.terminal import open_console
from hetbench.results.diff import DEFAULT_THRESHOLD, diff_runs
from hetbench.results.loading import load_run
from hetbench.support.errors import InputError
from hetbench.support.files import check_writable, write_whole


def diff(
    old: Annotated[Path, Argument(metavar="OLD.json")],
    new: Annotated[Path, Argument(metavar="NEW.json")],
    threshold: Annotated[
        float, Option(metavar="PERCENT", help="How far a time must move to count.")
    ] = 100 * DEFAULT_THRESHOLD,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Also write Markdown, for a pull request.")
    ] = None,
) -> None:
    """Say what became faster or slower between two result files. A regression exits 1."""
    if markdown:
        check_writable(markdown, old, new)
    changes = diff_runs(load_run(old), load_run(new), threshold / 100)
    print_changes(open_console(), changes)
    if markdown:
        with write_whole(markdown) as stream:
            stream.write(changes_markdown(changes).encode(errors="backslashreplace"))
    if all(change.verdict == "unpaired" for change in changes):
        raise InputError(
            f"{old} and {new} have no variant with the same input, so nothing is compared"
        )
    if any(change.is_regression for change in changes):
        raise typer.Exit(1)


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN.json...")],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.html")],
    metric: MetricName = None,
) -> None:
    """Write result files as one HTML page that needs no network."""
    check_writable(output, *runs)
    has_plain_names = len({path.name for path in runs}) == len(runs)
    loaded = {path.name if has_plain_names else str(path): load_run(path) for path in runs}
    save_report(
        {n: run if metric is None else run.with_metric(metric) for n, run in loaded.items()}, output
    )
