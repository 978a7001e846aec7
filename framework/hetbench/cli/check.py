"""`bench check`."""

import typer

from hetbench.api.compare import DEFAULT_TIMEOUT_SECONDS
from hetbench.cli.options import Params, PluginName, Timeout, Variants, Workloads, parse_params
from hetbench.conformance import check
from hetbench.support.progress import show_progress


def command(
    plugin: PluginName,
    workload: Workloads = None,
    param: Params = None,
    variant: Variants = None,
    timeout: Timeout = DEFAULT_TIMEOUT_SECONDS,
) -> None:
    """Check that a plugin keeps the contract, and say what to change where it does not."""
    with show_progress("checking") as progress:
        report = check(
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
