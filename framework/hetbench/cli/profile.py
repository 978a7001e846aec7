"""`bench profile`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hetbench.cli import options
from hetbench.report.terminal import open_console, print_sections
from hetbench.session.plan import DEFAULT_TIMEOUT_SECONDS
from hetbench.support.progress import show_progress
from hetbench.tools.profile import profile
from hetbench.tools.profile.findings import section_of


def command(
    plugin: options.PluginName,
    variant: Annotated[str, Option(metavar="V", help="The variant to profile.")],
    workload: Annotated[str | None, Option(metavar="W", help="By default, the first.")] = None,
    param: Annotated[
        list[str] | None,
        Option("-p", "--param", metavar="KEY=VALUE", help="A parameter or an option. Repeatable."),
    ] = None,
    device: Annotated[
        str | None, Option(metavar="D", help="An accelerator from `bench devices`.")
    ] = None,
    tuned: options.Tuned = None,
    cache: options.Cache = "warm",
    counters: Annotated[bool, Option(help="Read the counters, with Nsight Compute.")] = True,
    report: Annotated[
        Path | None,
        Option(metavar="FILE", help="Nsight Compute's report. By default, PLUGIN-VARIANT.ncu-rep."),
    ] = None,
    threads: options.Threads = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of a generated workload.")] = 0,
    timeout: options.Timeout = DEFAULT_TIMEOUT_SECONDS,
    json: options.Json = None,
) -> None:
    """Show where a variant's time goes, and name what limits it."""
    params = options.parse_params(param or [])
    if counters and not report:
        report = Path(re.sub(r"[^\w.-]", "_", f"{Path(plugin).stem}-{variant}.ncu-rep"))
    options.check_outputs({"--json": json, "--report": report}, plugin, tuned, *params.values())
    with options.printing_beside(json), show_progress("finding devices") as progress:
        found = profile(
            plugin,
            variant,
            workload=workload,
            params=params,
            device=device,
            tuned=tuned,
            cache=cache,
            counters=counters,
            report=report,
            threads=threads,
            seed=seed,
            timeout=timeout,
            on_activity=lambda activity: progress(0, None, activity),
        )
    if json:
        found.save_json(json)
    for warning in found.row.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    with options.printing_beside(json):
        print_sections(open_console(), [section_of(found)])
    if not found.limit:
        raise typer.Exit(1)
