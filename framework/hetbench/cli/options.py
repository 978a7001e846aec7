"""The options that several commands share."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from hetbench.support.errors import InputError
from hetbench.support.files import check_writable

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
        help="A workload's parameter or a variant's option. Repeatable. 1,2,3 or 1..3 sweeps.",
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
Devices = Annotated[
    list[str] | None,
    Option(metavar="D", help="Use only this accelerator from `bench devices`. Repeatable."),
]
Threads = Annotated[
    int | None, Option(metavar="N", help="CPU threads. By default, all usable cores.")
]
Cache = Annotated[str, Option(metavar="warm|cold", help="cold: empty a GPU's cache for each call.")]
Tuned = Annotated[
    Path | None, Option(metavar="FILE", help="Take the options from this file of `bench tune`.")
]
ClusterAddress = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Use a Dask cluster's devices: its scheduler's address or file, or `local`.",
    ),
]


@contextlib.contextmanager
def printing_beside(json: Path | None) -> Iterator[None]:
    """If standard output is for the JSON, what this block prints goes to standard error."""
    with contextlib.ExitStack() as stack:
        if json == STANDARD_OUTPUT:
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            # The descriptor is redirected too, for a program that a plugin's `prepare` runs.
            stack.callback(os.close, original := os.dup(1))
            stack.callback(os.dup2, original, 1)
            os.dup2(2, 1)
        yield


def check_outputs(
    outputs: Mapping[str, Path | None], *inputs: str | Path | None, resume: Path | None = None
) -> None:
    """Refuse files, given by their flags, that cannot be written, are inputs, or are the same.

    The file to `resume` is also the output of `--json`, unless that names another.
    """
    files = {flag: path for flag, path in outputs.items() if path}
    if resume:
        files.setdefault("--json", resume)
    for flag, path in files.items():
        protected = inputs if flag == "--json" else (*inputs, resume)
        check_writable(path, *map(Path, filter(None, protected)))
    if len({path.resolve() for path in files.values()}) < len(files):
        *others, last = outputs
        raise InputError(f"{', '.join(others)} and {last} must name different files")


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
