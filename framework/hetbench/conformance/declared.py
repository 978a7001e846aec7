"""Mistakes in hooks and declarations that do not keep a plugin from loading."""

from collections.abc import Iterator
from pathlib import Path

from hetbench.conformance.findings import Finding
from hetbench.plugin.declarations import Plugin
from hetbench.plugin.registry import LoadedPlugin, installed_plugins
from hetbench.support.errors import InputError, PluginError


def check_declarations(plugin: LoadedPlugin, asked_as: str) -> list[Finding]:
    faults = [*_hook_faults(plugin), *_installation_faults(plugin, asked_as)]
    if not plugin.asked_for:
        faults += _parameter_faults(plugin.description)
    return [Finding("declarations", "failed", fault) for fault in faults] or [
        Finding("declarations", "passed", "the hooks and declarations are well formed")
    ]


def _hook_faults(plugin: LoadedPlugin) -> Iterator[str]:
    subject = plugin.subject
    for hook in ("setup", "summarize", "work"):
        if callable(getattr(subject.module, hook, None)) and not subject.implements(hook):
            yield f"{hook} is never called; mark it with @hetbench.hookimpl, or rename it"


def _installation_faults(plugin: LoadedPlugin, asked_as: str) -> Iterator[str]:
    if asked_as.endswith(".py"):
        return
    name = plugin.subject.description.name
    if name != asked_as:
        yield f"describe gives the name {name!r} and the entry point {asked_as!r}; make them equal"
    commands = {} if plugin.asked_for else plugin.description.commands
    for key, other in installed_plugins().items():
        if isinstance(other, PluginError):
            if key.partition(" (")[0] == asked_as:
                yield str(other)
        elif key != asked_as and (shared := sorted(commands.keys() & other.commands.keys())):
            yield f"{key} also has the command {shared[0]}; rename one of them"


def _parameter_faults(plugin: Plugin) -> Iterator[str]:
    if plugin.workloads[0].needs:
        yield f"{plugin.workloads[0].name} is the default workload; give all its parameters values"
    for parameter in plugin.parameters:
        if parameter.type not in (int, float, str, Path):
            yield f"{parameter.name} has the type {parameter.type}; use int, float, str or Path"
            continue
        takers = [workload for workload in plugin.workloads if workload.accepts(parameter.name)]
        if not takers:
            yield f"no workload takes {parameter.name}; add it to one's params, or remove it"
        for workload in (one for one in takers if one.params.get(parameter.name) is not None):
            try:
                parameter.parse(workload.params[parameter.name])
            except InputError as error:
                yield f"in workload {workload.name}, {error}; change the value or the Parameter"
