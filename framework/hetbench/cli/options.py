"""The options that several commands share."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from hetbench.support.errors import InputError

STANDARD_OUTPUT = Path("/dev/stdout")

PluginName = Annotated[
    str, Option(metavar="NAME", help="A plugin from `bench list`, an extension, or a .py file.")
]
Workloads = Annotated[
    list[str] | None, Option(metavar="W", help="A workload or a group. Repeatable.")
]
Params = Annotated[
    list[str] | None,
    Option(
        "-p",
        "--param",
        metavar="KEY=VALUE",
        help="A workload's parameter or a variant's option. Repeatable. Numbers as 1,2,3 sweep.",
    ),
]
Variants = Annotated[
    list[str] | None, Option(metavar="V", help="Run only this variant. Repeatable.")
]
Required = Annotated[
    list[str] | None, Option(metavar="V", help="Exit 1 if this variant is skipped. Repeatable.")
]
Json = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Write the results as JSON; with -, to standard output.",
        callback=lambda path: STANDARD_OUTPUT if path == Path("-") else path,
    ),
]
Timeout = Annotated[
    float, Option(metavar="S", help="Seconds allowed for a variant's set-up, and for each call.")
]
MetricName = Annotated[
    str | None,
    Option(metavar="kernel|total", help="The time for throughput, speed-ups, winners and charts."),
]
Threshold = Annotated[float, Option(metavar="PERCENT", help="How far a time must move.")]
Markdown = Annotated[
    Path | None, Option(metavar="FILE", help="Write the changes as Markdown, for a pull request.")
]
Strict = Annotated[bool, Option("--strict", help="Also exit 1 if a row has no verdict.")]
ClusterAddress = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Use a Dask cluster's devices: its scheduler's address or file, or `local`.",
    ),
]


def tables_beside(json: Path | None) -> contextlib.AbstractContextManager[object]:
    """A block that prints for people: to standard error, if standard output has the JSON."""
    return contextlib.redirect_stdout(sys.stderr if json == STANDARD_OUTPUT else sys.stdout)


def parse_params(pairs: Sequence[str]) -> dict[str, str]:
    params: dict[str, str] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        if not key or not value:
            raise InputError(f"-p takes KEY=VALUE, not {pair!r}")
        if key in params:
            raise InputError(f"-p {key} is given twice; to sweep a number, write {key}=1,2,3")
        params[key] = value
    return params
