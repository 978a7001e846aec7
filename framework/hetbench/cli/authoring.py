"""`bench new-plugin` and `bench check`, the commands for a plugin's author."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from hetbench.cli import options
from hetbench.scaffold import write_plugin
from hetbench.session.plan import DEFAULT_TIMEOUT_SECONDS
from hetbench.support.progress import show_progress
from hetbench.tools import check as checking


def new_plugin(name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Write a small plugin that works at once into the folder NAME. No file is overwritten."""
    for path in write_plugin(name, Path(name)):
        print(path)
    print(f"\nNext:\n  cd {name}\n  pip install -e .\n  bench compare --plugin {name}")


def check(
    plugin: options.PluginName,
    workload: options.Workloads = None,
    param: options.Params = None,
    variant: options.Variants = None,
    require: options.Required = None,
    values: Annotated[
        str | None,
        typer.Option(metavar="INPUT=KIND", help="Try only these other values, and no other size."),
    ] = None,
    timeout: options.Timeout = DEFAULT_TIMEOUT_SECONDS,
    json: options.Json = None,
) -> None:
    """Check that a plugin keeps the contract, and say what to change where it does not."""
    params = options.parse_params(param or [])
    options.check_outputs({"--json": json}, plugin, *params.values())
    with options.printing_beside(json), show_progress("checking") as progress:
        report = checking.check(
            plugin,
            workloads=workload or (),
            params=params,
            variants=variant or (),
            require=require or (),
            values=values,
            timeout=timeout,
            on_activity=lambda activity: progress(0, None, activity),
        )
    with options.printing_beside(json):
        print(report)
    if json:
        report.save_json(json)
    if not report.ok:
        raise typer.Exit(1)
