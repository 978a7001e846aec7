"""`bench compare`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hetbench.errors import HetbenchError, InputError
from hetbench.files import check_writable
from hetbench.measure.compare import DEFAULT_TIMEOUT_SECONDS, Interrupted, compare
from hetbench.progress import show_progress
from hetbench.report import save_report
from hetbench.results.row import Row
from hetbench.results.run import Run


def command(
    plugin: Annotated[
        str, Option(metavar="NAME", help="A plugin from `bench list`, or a .py file.")
    ],
    workload: Annotated[
        list[str] | None, Option(metavar="W", help="A workload or a group. Repeatable.")
    ] = None,
    param: Annotated[
        list[str] | None,
        Option(
            "-p",
            "--param",
            metavar="KEY=VALUE",
            help="A workload's parameter or a variant's option. Repeatable. 1,2,3 sweeps.",
        ),
    ] = None,
    variant: Annotated[
        list[str] | None, Option(metavar="V", help="Run only this variant. Repeatable.")
    ] = None,
    device: Annotated[
        list[str] | None,
        Option(metavar="D", help="Use only this accelerator from `bench devices`. Repeatable."),
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", help="CPU threads. By default, all usable cores.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of generated workloads.")] = 0,
    timeout: Annotated[
        float, Option(metavar="S", help="Seconds allowed for a variant's set-up, and for each run.")
    ] = DEFAULT_TIMEOUT_SECONDS,
    quick: Annotated[bool, Option("--quick", help="Take few samples; verify in full.")] = False,
    processes: Annotated[
        int | None, Option(metavar="N", help="Fresh processes for each row, whatever they cost.")
    ] = None,
    cache: Annotated[
        list[str] | None,
        Option(metavar="warm|cold", help="cold empties a GPU's cache before a run. Repeatable."),
    ] = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the result file.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the rows as CSV.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a report page.")] = None,
) -> None:
    """Verify a plugin's variants against its reference, and time them."""
    params = _parse_params(param or [])
    outputs = list(filter(None, (json, csv, html)))
    for path in outputs:
        check_writable(path, Path(plugin), *map(Path, params.values()))
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("--json, --csv and --html must name different files")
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
                on_row=_warn,
            )
    except (Interrupted, HetbenchError) as stop:
        if stop.run and stop.run.results:
            _deliver(stop.run, plugin, json, csv, html)
        raise
    _deliver(run, plugin, json, csv, html)
    if not run.ok:
        raise typer.Exit(1)


def _deliver(run: Run, label: str, json: Path | None, csv: Path | None, html: Path | None) -> None:
    from hetbench.report.layout import open_console
    from hetbench.report.terminal import print_run

    try:
        if json:
            run.save_json(json)
        if csv:
            run.save_csv(csv)
        if html:
            save_report({label: run}, html)
    finally:
        print_run(open_console(), run)


def _parse_params(pairs: Sequence[str]) -> dict[str, str]:
    params: dict[str, str] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if not key or not value:
            raise InputError(f"-p takes KEY=VALUE, not {pair!r}")
        if key in params:
            raise InputError(f"-p {key} is given twice; to sweep a number, write {key}=1,2,3")
        params[key] = value
    return params


def _warn(row: Row) -> None:
    for warning in row.warnings:
        case = f"{row.workload}, {row.variant_label} on {row.device}"
        print(f"warning: {case}: {warning}", file=sys.stderr)
