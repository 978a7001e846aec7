"""`bench diff` and `bench report`, the commands that read result files."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hetbench.cli.options import Markdown, MetricName, Strict, Threshold
from hetbench.cli.verdicts import exit_by_verdicts, show_changes
from hetbench.report import save_report
from hetbench.report.run import load_run
from hetbench.results.diff import DEFAULT_THRESHOLD
from hetbench.results.pairing import diff_runs
from hetbench.support.errors import InputError
from hetbench.support.files import check_writable


def diff(
    old: Annotated[Path, Argument(metavar="OLD.json")],
    new: Annotated[Path, Argument(metavar="NEW.json")],
    threshold: Threshold = 100 * DEFAULT_THRESHOLD,
    markdown: Markdown = None,
    strict: Strict = False,
    metric: Annotated[
        str | None, Option(metavar="kernel|total", help="Judge only this time, and not both.")
    ] = None,
) -> None:
    """Say what became faster or slower between two result files. A regression exits 1."""
    if markdown:
        check_writable(markdown, old, new)
    runs = {path: load_run(path) for path in (old, new)}
    for path in (path for path, run in runs.items() if run.interrupted):
        print(f"warning: {path} is of an interrupted run, and may lack rows", file=sys.stderr)
    changes = diff_runs(runs[old], runs[new], threshold / 100, metric)
    show_changes(changes, markdown)
    if all(change.verdict in ("unpaired", "unverified") for change in changes):
        raise InputError(
            f"{old} and {new} have no verified variant with the same input, so nothing is compared"
        )
    exit_by_verdicts(changes, strict=strict)


def report(
    runs: Annotated[list[Path], Argument(metavar="RUN.json...")],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.html")],
    metric: MetricName = None,
) -> None:
    """Write result files as one HTML page that needs no network."""
    check_writable(output, *runs)
    has_plain_names = len({path.name for path in runs}) == len(runs)
    loaded = {path.name if has_plain_names else str(path): load_run(path) for path in runs}
    if metric is not None:
        loaded = {label: run.with_metric(metric) for label, run in loaded.items()}
    save_report(loaded, output)
