"""`bench list`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated

from rich.table import Table
from typer import Option

from hetbench.plugin.declarations import Parameter, Plugin, Workload
from hetbench.plugin.registry import installed_plugins, load_plugin
from hetbench.report.terminal import open_console, plain_table


def command(
    only: Annotated[
        str | None, Option("--plugin", metavar="NAME", help="Only this one; a name or a .py file.")
    ] = None,
) -> None:
    """List the plugins, with their variants, options, workloads and parameters."""
    console = open_console()
    plugins = {only: load_plugin(only).description} if only else installed_plugins()
    for name, plugin in plugins.items():
        summary = plugin.summary if isinstance(plugin, Plugin) else f"broken: {plugin}"
        console.print(f"{name}: {summary}\n", style="bold")
        for table in _tables(plugin) if isinstance(plugin, Plugin) else ():
            console.print(table, "")


def _tables(plugin: Plugin) -> Iterator[Table]:
    variants = plain_table(["variant", "back end", ""])
    for variant in plugin.variants:
        source = f"(from {variant.provider})" if variant.provider else ""
        variants.add_row(variant.name, variant.backend, f"{variant.summary} {source}".strip())
    yield variants
    variants_with = defaultdict(list)
    for variant in plugin.variants:
        for option in variant.options:
            setting = f"{option.name}={option.default}"
            variants_with[setting, _values(option.parameter), option.summary].append(variant.name)
    options = plain_table(["option", "of", "values", ""])
    for (setting, values, summary), names in variants_with.items():
        options.add_row(setting, ", ".join(names), values, summary)
    if variants_with:
        yield options
    workloads = plain_table(["workload", "parameters", ""])
    for number, workload in enumerate(plugin.workloads):
        name = workload.name if number else f"{workload.name} (default)"
        workloads.add_row(name, _settings(workload), workload.summary)
    for name, members in plugin.groups.items():
        workloads.add_row(name, f"the group of {', '.join(members)}")
    yield workloads
    parameters = plain_table(["parameter", "values", ""])
    for parameter in plugin.parameters:
        parameters.add_row(parameter.name, _values(parameter), parameter.summary)
    if plugin.parameters:
        yield parameters


def _settings(workload: Workload) -> str:
    needed = [f"{key}=?" for key in workload.needs]
    defaults = {**workload.optional, **workload.params}
    return " ".join([*needed, *(f"{key}={value}" for key, value in defaults.items())])


def _values(parameter: Parameter) -> str:
    if parameter.choices:
        return " or ".join(map(str, parameter.choices))
    limits = (("from", parameter.minimum), ("to", parameter.maximum))
    bounds = [f"{word} {limit:,}" for word, limit in limits if limit is not None]
    return " ".join([parameter.type.__name__.lower(), *bounds])
