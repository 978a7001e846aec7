"""`bench new-plugin` and `bench check`, the commands for a plugin's author."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from hetbench import conformance
from hetbench.cli.options import Params, PluginName, Timeout, Variants, Workloads, parse_params
from hetbench.measure.plan import DEFAULT_TIMEOUT_SECONDS
from hetbench.scaffold import write_plugin
from hetbench.support.progress import show_progress


def new_plugin(name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Write a small plugin that works at once into the folder NAME. No file is overwritten."""
    for path in write_plugin(name, Path(name)):
        print(path)
    print(f"\nNext:\n  cd {name}\n  pip install -e .\n  bench compare --plugin {name}")


def check(
    plugin: PluginName,
    workload: Workloads = None,
    param: Params = None,
    variant: Variants = None,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Check that a plugin keeps the contract, and say what to change where it does not."""
    with show_progress("checking") as progress:
        report = conformance.check(
            plugin,
            workloads=workload or (),
            params=parse_params(param or []),
            variants=variant or (),
            timeout=timeout,
            on_activity=lambda activity: progress(0, None, activity),
        )
    print(report)
    if not report.ok:
        raise typer.Exit(1)
