"""`bench tune`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hetbench.cli import options
from hetbench.report import save_report
from hetbench.report.terminal import open_console, print_sections
from hetbench.report.tuning import Tuning
from hetbench.report.tuning.section import section_of
from hetbench.session.plan import DEFAULT_INPUTS
from hetbench.support.errors import HetbenchError
from hetbench.support.progress import show_progress
from hetbench.tools import outputs
from hetbench.tools.running import Interrupted
from hetbench.tools.tune import DEFAULT_TRIALS, tune


def command(
    plugin: options.PluginName,
    variant: Annotated[
        list[str] | None,
        Option(metavar="V", help="Tune this variant. Repeatable. By default, all with options."),
    ] = None,
    workload: options.Workloads = None,
    param: Annotated[
        list[str] | None,
        Option(
            "-p",
            "--param",
            metavar="KEY=VALUES",
            help="An option's values, as 4,8 or 1..8 or 32..256:32 or 16..256:x2; or a workload's.",
        ),
    ] = None,
    trials: Annotated[
        int | None,
        Option(metavar="N", help=f"Trials for each search; with no --budget, {DEFAULT_TRIALS}."),
    ] = None,
    budget: Annotated[float | None, Option(metavar="S", help="Seconds for each search.")] = None,
    output: Annotated[
        Path, Option("-o", "--output", metavar="FILE", help="Add the winners to this file.")
    ] = Path("tuned.json"),
    device: options.Devices = None,
    metric: Annotated[
        str | None, Option(metavar="kernel|total", help="The time to make short.")
    ] = None,
    cache: options.Cache = "warm",
    threads: options.Threads = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of the inputs and the search.")] = 0,
    inputs: Annotated[
        int, Option(metavar="N", help="Verify the finalists on N inputs.")
    ] = DEFAULT_INPUTS,
    timeout: Annotated[
        float | None, Option(metavar="S", help="Seconds after which a set-up or a call has hung.")
    ] = None,
    json: options.Json = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a report page.")] = None,
    cluster: options.ClusterAddress = None,
    resume: Annotated[
        Path | None, Option(metavar="FILE", help="Continue the run in this result file.")
    ] = None,
) -> None:
    """Search a variant's options for the fastest that are right, and keep them."""
    params = options.parse_params(param or [])
    files = {"--output": output, "--json": json, "--html": html}
    options.check_outputs(files, plugin, cluster, *params.values(), resume=resume)
    with outputs.reserving(html) if html else contextlib.nullcontext():
        try:
            with options.printing_beside(json), show_progress("finding devices") as progress:
                run = tune(
                    plugin,
                    variants=variant or (),
                    workloads=workload or (),
                    params=params,
                    devices=device or (),
                    trials=trials,
                    budget=budget,
                    output=output,
                    metric=metric,
                    cache=cache,
                    threads=threads,
                    seed=seed,
                    inputs=inputs,
                    timeout=timeout,
                    cluster=cluster,
                    json=None if json == options.STANDARD_OUTPUT else json,
                    resume=resume,
                    progress=progress,
                )
        except (Interrupted, HetbenchError) as stop:
            if isinstance(stop.run, Tuning) and stop.run.searches:
                _show(stop.run, json)
            raise
        _show(run, json)
        if html:
            save_report({plugin: run}, html)
    if any(search.winner for search in run.searches):
        print(f"the winners are in {output}", file=sys.stderr)
    if not run.ok:
        raise typer.Exit(1)


def _show(run: Tuning, json: Path | None) -> None:
    if json == options.STANDARD_OUTPUT:
        run.save_json(json)
    for warning in dict.fromkeys(text for row in run.results for text in row.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    with options.printing_beside(json):
        print_sections(open_console(), list(map(section_of, run.searches)))
