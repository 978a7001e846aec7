"""Finds and loads plugins: installed ones by entry point, and single files by path."""

import importlib
import importlib.util
import inspect
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType

import pluggy

from hetbench import hookspecs
from hetbench.declarations import Plugin
from hetbench.errors import InputError, PluginError, unknown

ENTRY_POINT_GROUP = "hetbench"


@dataclass(frozen=True)
class LoadedPlugin:
    """A plugin with its hooks. `origin`, a module's name or a file's path, loads it again."""

    origin: str
    description: Plugin
    hooks: pluggy.HookRelay
    file: Path


def load_plugin(name: str | Path) -> LoadedPlugin:
    """Load an installed plugin by its name, or a `.py` file by its path."""
    if str(name).endswith(".py"):
        if not Path(name).is_file():
            raise InputError(f"{name}: no such plugin file")
        return load_origin(str(Path(name).resolve()))
    origins = _installed_origins()
    if str(name) not in origins:
        raise unknown("plugin", str(name), origins)
    return load_origin(origins[str(name)])


def installed_plugins() -> dict[str, Plugin | PluginError]:
    """Each installed plugin's description, or the error that keeps it from loading."""
    plugins: dict[str, Plugin | PluginError] = {}
    for name, origin in _installed_origins().items():
        try:
            plugins[name] = load_origin(origin).description
        except PluginError as error:
            plugins[name] = error
    return plugins


def load_origin(origin: str) -> LoadedPlugin:
    # A manager for each plugin: a hook call then reaches its owner alone.
    manager = pluggy.PluginManager("hetbench")
    manager.add_hookspecs(hookspecs)
    try:
        module = _import(origin)
        manager.register(module, name=origin)
        manager.check_pending()
        description = manager.hook.describe()
    except Exception as error:
        raise PluginError(f"{origin} does not load: {type(error).__name__}: {error}") from error
    for hook in hookspecs.REQUIRED:
        if not getattr(manager.hook, hook).get_hookimpls():
            raise PluginError(f"{origin} lacks the hook {hook}, marked with @hetbench.hookimpl")
    if not isinstance(description, Plugin):
        raise PluginError(f"{origin}: describe returned {type(description).__name__}, not Plugin")
    return LoadedPlugin(origin, description, manager.hook, Path(inspect.getfile(module)).resolve())


def _installed_origins() -> dict[str, str]:
    points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    return dict(sorted((point.name, point.module) for point in points))


def _import(origin: str) -> ModuleType:
    if not origin.endswith(".py"):
        return importlib.import_module(origin)
    path = Path(origin)
    spec = importlib.util.spec_from_file_location(f"hetbench_plugin_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Like a script, it may import its neighbours.
    sys.path[:] = dict.fromkeys([str(path.parent), *sys.path])
    spec.loader.exec_module(module)
    return module
