"""`bench compare`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hetbench.cli import options
from hetbench.cli.verdicts import exit_by_verdicts, show_changes
from hetbench.report import save_report
from hetbench.report.run import Run
from hetbench.report.terminal import open_console, print_run
from hetbench.results.diff import DEFAULT_THRESHOLD
from hetbench.results.row import Row
from hetbench.session.plan import DEFAULT_INPUTS, DEFAULT_TIMEOUT_SECONDS
from hetbench.support.errors import HetbenchError, InputError
from hetbench.support.progress import show_progress
from hetbench.tools import outputs
from hetbench.tools.compare import compare
from hetbench.tools.running import Interrupted


def command(
    plugin: options.PluginName,
    workload: options.Workloads = None,
    param: options.Params = None,
    variant: options.Variants = None,
    require: options.Required = None,
    device: options.Devices = None,
    threads: options.Threads = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of generated workloads.")] = 0,
    timeout: options.Timeout = DEFAULT_TIMEOUT_SECONDS,
    quick: Annotated[
        bool, Option("--quick", help="Take few samples. Each is still verified.")
    ] = False,
    verify_only: Annotated[
        bool, Option("--verify-only", help="Give each variant's verdict, and time nothing.")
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
    metric: options.MetricName = None,
    baseline: Annotated[
        str | None, Option(metavar="V", help="Also run this variant, and give speed-ups over it.")
    ] = None,
    json: options.Json = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the rows as CSV.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a report page.")] = None,
    cluster: options.ClusterAddress = None,
    resume: Annotated[
        Path | None,
        Option(metavar="FILE", help="Continue the interrupted run in this result file."),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="REV", help="Compare with this git revision. A regression exits 1."),
    ] = None,
    threshold: options.Threshold = 100 * DEFAULT_THRESHOLD,
    budget: Annotated[
        float | None, Option(metavar="S", help="Seconds that a row may take to reach a verdict.")
    ] = None,
    markdown: options.Markdown = None,
    strict: options.Strict = False,
    tuned: options.Tuned = None,
) -> None:
    """Verify a plugin's variants against its reference, and time them.

    By default it runs every variant on the first workload that takes the given parameters, on every
    GPU, or with OpenCL on the CPU if there is none. A variant with no device is skipped, but one
    that --variant names must have its device and its library. With --variant, the reference is
    timed only if it is named. With --device, CPU variants still run, as the baselines.

    -p splits numbers and choices at commas into a sweep, and never splits paths or other text. An
    unknown or repeated key is an error. A run takes up to 20,000 rows.

    --threshold, --budget, --markdown and --strict need --against. --sanitize cannot be used with
    --cluster.
    """
    params = options.parse_params(param or [])
    if against is None and (markdown or strict):
        raise InputError("--markdown and --strict need --against")
    files = {"--json": json, "--csv": csv, "--html": html, "--markdown": markdown}
    options.check_outputs(files, plugin, cluster, tuned, *params.values(), resume=resume)
    with contextlib.ExitStack() as reservations:
        for path in filter(None, (csv, html, markdown)):
            reservations.enter_context(outputs.reserving(path))
        try:
            with options.printing_beside(json), show_progress("finding devices") as progress:
                run = compare(
                    plugin,
                    workloads=workload or (),
                    params=params,
                    variants=variant or (),
                    require=require or (),
                    devices=device or (),
                    threads=threads,
                    seed=seed,
                    timeout=timeout,
                    quick=quick,
                    verify_only=verify_only,
                    processes=processes,
                    caches=cache or (),
                    progress=progress,
                    on_row=_print_warnings,
                    cluster=cluster,
                    json=None if json == options.STANDARD_OUTPUT else json,
                    resume=resume,
                    metric=metric,
                    baseline=baseline,
                    inputs=inputs,
                    sanitize=sanitize,
                    against=against,
                    threshold=threshold / 100,
                    budget=budget,
                    tuned=tuned,
                )
        except (Interrupted, HetbenchError) as stop:
            if stop.run and stop.run.results:
                _write_and_print(stop.run, plugin, json, [csv, html, markdown])
            raise
        _write_and_print(run, plugin, json, [csv, html, markdown])
    if left_out := sum(bool(change.row.total) and not change.times for change in run.changes):
        print(f"warning: {left_out} row(s) could not be compared with {against}", file=sys.stderr)
    if against is not None:
        exit_by_verdicts(run.changes, strict=strict)
    if run.shortfalls:
        raise HetbenchError("; ".join(run.shortfalls))
    if not run.ok:
        raise typer.Exit(1)


def _write_and_print(run: Run, label: str, json: Path | None, files: list[Path | None]) -> None:
    with contextlib.ExitStack() as places:

        def place_for(path: Path | None) -> Path | None:
            if run.is_finished or not path:
                return path
            place = places.enter_context(outputs.place_for_unfinished(path))
            outputs.tell_where(path, place)
            return place

        csv, html, markdown = map(place_for, files)
        try:
            if json == options.STANDARD_OUTPUT:
                run.save_json(json)
            if csv:
                run.save_csv(csv)
            if html:
                save_report({label: run}, html)
        finally:
            with options.printing_beside(json):
                if run.changes:
                    show_changes(run.changes, markdown)
                else:
                    print_run(open_console(), run)


def _print_warnings(row: Row) -> None:
    for warning in row.warnings:
        place = f"{row.host}/{row.device}" if row.device_class else row.device
        case = f"{row.workload}, {row.variant_label} on {place}"
        print(f"warning: {case}: {warning}", file=sys.stderr)
