"""`bench compare`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hetbench.api.compare import Interrupted, compare
from hetbench.cli.options import (
    ClusterAddress,
    Markdown,
    MetricName,
    Params,
    PluginName,
    Strict,
    Threshold,
    Timeout,
    Variants,
    Workloads,
    parse_params,
)
from hetbench.cli.verdicts import exit_by_verdicts, show_changes
from hetbench.measure.answers import DEFAULT_INPUTS
from hetbench.measure.plan import DEFAULT_TIMEOUT_SECONDS
from hetbench.report import save_report
from hetbench.report.terminal import open_console, print_run
from hetbench.results.diff import DEFAULT_THRESHOLD
from hetbench.results.row import Row
from hetbench.results.run import Run
from hetbench.support.errors import HetbenchError, InputError
from hetbench.support.files import check_writable
from hetbench.support.progress import show_progress


def command(
    plugin: PluginName,
    workload: Workloads = None,
    param: Params = None,
    variant: Variants = None,
    device: Annotated[
        list[str] | None,
        Option(metavar="D", help="Use only this accelerator from `bench devices`. Repeatable."),
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", help="CPU threads. By default, all usable cores.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of generated workloads.")] = 0,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
    quick: Annotated[
        bool, Option("--quick", help="Take few samples. Each is still verified.")
    ] = False,
    processes: Annotated[
        int | None, Option(metavar="N", help="Fresh processes per row, however slow they are.")
    ] = None,
    cache: Annotated[
        list[str] | None,
        Option(metavar="warm|cold", help="cold: empty a GPU's cache for each sample. Repeatable."),
    ] = None,
    inputs: Annotated[
        int, Option(metavar="N", help="Verify on N inputs, from successive seeds. One is timed.")
    ] = DEFAULT_INPUTS,
    sanitize: Annotated[
        bool, Option("--sanitize", help="Also run under compute-sanitizer or Oclgrind.")
    ] = False,
    metric: MetricName = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the result file.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the rows as CSV.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a report page.")] = None,
    cluster: ClusterAddress = None,
    resume: Annotated[
        Path | None,
        Option(metavar="FILE", help="Continue the interrupted run in this result file."),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="REV", help="Compare with this git revision. A regression exits 1."),
    ] = None,
    threshold: Threshold = 100 * DEFAULT_THRESHOLD,
    budget: Annotated[
        float | None, Option(metavar="S", help="Seconds that a row may take to reach a verdict.")
    ] = None,
    markdown: Markdown = None,
    strict: Strict = False,
) -> None:
    """Verify a plugin's variants against its reference, and time them."""
    params = parse_params(param or [])
    if against is None and (markdown or strict):
        raise InputError("--markdown and --strict need --against")
    outputs = list(filter(None, (json or resume, csv, html, markdown)))
    for path in outputs:
        check_writable(path, Path(plugin), Path(cluster or ""), *map(Path, params.values()))
    for path in filter(None, (csv, html)):
        check_writable(path, resume or Path())
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--json, --csv, --html and --markdown must name different files")
    try:
        with show_progress("finding devices") as progress:
            run = compare(
                plugin,
                workloads=workload or (),
                params=params,
                variants=variant or (),
                devices=device or (),
                threads=threads,
                seed=seed,
                timeout=timeout,
                quick=quick,
                processes=processes,
                caches=cache or (),
                progress=progress,
                on_row=_print_warnings,
                cluster=cluster,
                json=json,
                resume=resume,
                metric=metric,
                inputs=inputs,
                sanitize=sanitize,
                against=against,
                threshold=threshold / 100,
                budget=budget,
            )
    except (Interrupted, HetbenchError) as stop:
        if stop.run and stop.run.results:
            _write_and_print(stop.run, plugin, csv, html, markdown)
        raise
    _write_and_print(run, plugin, csv, html, markdown)
    if left_out := sum(bool(change.row.total) and not change.times for change in run.changes):
        print(f"warning: {left_out} row(s) could not be compared with {against}", file=sys.stderr)
    if against is not None:
        exit_by_verdicts(run.changes, strict=strict)
    if not run.ok:
        raise typer.Exit(1)


def _write_and_print(
    run: Run, label: str, csv: Path | None, html: Path | None, markdown: Path | None
) -> None:
    try:
        if csv:
            run.save_csv(csv)
        if html:
            save_report({label: run}, html)
    finally:
        if run.changes:
            show_changes(run.changes, markdown)
        else:
            print_run(open_console(), run)


def _print_warnings(row: Row) -> None:
    for warning in row.warnings:
        place = f"{row.host}/{row.device}" if row.device_class else row.device
        case = f"{row.workload}, {row.variant_label} on {place}"
        print(f"warning: {case}: {warning}", file=sys.stderr)
