"""The `bench` command. Each subcommand parses its arguments, calls the API and prints."""

import atexit
import gc
import sys
import warnings
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from hetbench.cli import authoring, cache, compare, devices, listing, profile, result_files, tune
from hetbench.cli.exits import interrupt_on_signals, with_exit_status
from hetbench.plugin.declarations import Plugin
from hetbench.plugin.registry import installed_plugins
from hetbench.support.cache_entries import cache_limit
from hetbench.support.errors import InputWarning
from hetbench.support.system import fill_closed_streams, refuse_windows

GC_ALLOCATIONS = 50_000


def main() -> None:
    fill_closed_streams()
    with_exit_status(_run)()  # which also covers what `--help` and `--version` print


def _run() -> None:
    refuse_windows()
    # By default, the cycle collector takes a fifth of a short command, in imports and at its exit.
    gc.set_threshold(GC_ALLOCATIONS)
    atexit.register(gc.freeze)
    app = typer.Typer(
        help="Prove a GPU kernel right, and say how much faster it really is.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_before_any_command)
    commands: dict[str, Callable[..., None]] = {
        "list": listing.command,
        "devices": devices.command,
        "compare": compare.command,
        "tune": tune.command,
        "profile": profile.command,
        "diff": result_files.diff,
        "report": result_files.report,
        "new-plugin": authoring.new_plugin,
        "check": authoring.check,
        "cache": cache.command,
    }
    program, arguments = Path(sys.argv[0]).name, sys.argv[1:]
    links: dict[str, Callable[[list[str]], list[str]]] = {}
    for plugin in installed_plugins().values():
        if isinstance(plugin, Plugin):
            commands |= {name: run for name, run in plugin.commands.items() if name not in commands}
            links |= plugin.links
    for name, command in commands.items():
        app.command(name)(with_exit_status(command))
    warnings.simplefilter("default", InputWarning)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    interrupt_on_signals()
    if program in links:
        arguments = links[program](arguments)
    if arguments[-1:] == ["-h"]:  # with no value, it is help even if the command has an option -h
        arguments[-1] = "--help"
    app(arguments, prog_name="bench")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"hetbench {metadata.version('hetbench')}")
        raise typer.Exit


def _before_any_command(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Typer takes the options of `bench` itself from this signature."""
    cache_limit()  # a bad limit is refused before the work
