"""Finds the mistakes in a plugin's hooks and declarations that do not stop it from loading."""

from collections.abc import Iterator
from pathlib import Path

from hetbench.plugin.declarations import Plugin
from hetbench.plugin.registry import LoadedPlugin, installed_plugins
from hetbench.support.errors import InputError, PluginError
from hetbench.tools.check.findings import Finding


def check_declarations(plugin: LoadedPlugin, entry_point: str) -> list[Finding]:
    faults = [*_hook_faults(plugin), *_installation_faults(plugin, entry_point)]
    if not plugin.named_extension:
        faults += _parameter_faults(plugin.description)
    return [Finding("declarations", "failed", fault) for fault in faults] or [
        Finding("declarations", "passed", "the hooks and declarations are well formed")
    ]


def _hook_faults(plugin: LoadedPlugin) -> Iterator[str]:
    module = plugin.requested
    for hook in ("setup", "summarize", "work"):
        if callable(getattr(module.module, hook, None)) and not module.implements(hook):
            yield f"{hook} is never called; mark it with @hetbench.hookimpl, or rename it"


def _installation_faults(plugin: LoadedPlugin, entry_point: str) -> Iterator[str]:
    if entry_point.endswith(".py"):
        return
    name = plugin.requested.description.name
    if name != entry_point:
        yield f"the plugin is named {name!r} and the entry point {entry_point!r}; make them equal"
    commands = {} if plugin.named_extension else plugin.description.commands
    for key, other in installed_plugins().items():
        if isinstance(other, PluginError):
            if key.partition(" (")[0] == entry_point:
                yield str(other)
        elif key != entry_point and (shared := sorted(commands.keys() & other.commands.keys())):
            yield f"{key} also has the command {shared[0]}; rename one of them"


def _parameter_faults(plugin: Plugin) -> Iterator[str]:
    if plugin.workloads[0].needs:
        yield f"{plugin.workloads[0].name} is the default workload; give all its parameters values"
    for parameter in plugin.parameters:
        if parameter.type not in (int, float, str, bool, tuple, Path):
            advice = "use int, float, str, bool, tuple or Path"
            yield f"{parameter.name} has the type {parameter.type}; {advice}"
            continue
        accepting = [workload for workload in plugin.workloads if workload.accepts(parameter.name)]
        if not accepting:
            yield f"no workload takes {parameter.name}; add it to one's params, or remove it"
        for workload in accepting:
            try:
                if (value := workload.params.get(parameter.name)) is not None:
                    parameter.parse(value)
            except InputError as error:
                yield f"in workload {workload.name}, {error}; change the value or the Parameter"
