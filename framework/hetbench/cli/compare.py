"""`bench compare`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hetbench.errors import InputError
from hetbench.files import check_writable
from hetbench.measure.compare import DEFAULT_TIMEOUT_SECONDS, Interrupted, compare
from hetbench.progress import show_progress
from hetbench.results.row import Row


def command(
    plugin: Annotated[
        str, Option(metavar="NAME", help="A plugin from `bench list`, or a .py file.")
    ],
    workload: Annotated[
        list[str] | None, Option(metavar="W", help="A workload or a group. Repeatable.")
    ] = None,
    param: Annotated[
        list[str] | None,
        Option("-p", "--param", metavar="KEY=VALUE", help="Repeatable. Numbers as 1,2,3 sweep."),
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
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the result file.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write the rows as CSV.")] = None,
) -> None:
    """Verify a plugin's variants against its reference, and time them."""
    from hetbench.report.layout import open_console
    from hetbench.report.terminal import print_run

    params = _parse_params(param or [])
    for path in filter(None, (json, csv)):
        check_writable(path, Path(plugin), *map(Path, params.values()))
    if json and csv and json.resolve() == csv.resolve():
        raise InputError(f"{json}: --json and --csv name the same file")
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
                progress=progress,
                on_row=_warn,
            )
    except Interrupted as interruption:
        run = interruption.run
    try:
        if json and run.results:
            run.save_json(json)
        if csv and run.results:
            run.save_csv(csv)
    finally:
        print_run(open_console(), run)
    if run.interrupted:
        raise KeyboardInterrupt
    if not run.ok:
        raise typer.Exit(1)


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
        print(f"warning: {row.workload}, {row.variant} on {row.device}: {warning}", file=sys.stderr)
