"""Imports one module of hooks, and explains how it breaks the contract if it does."""

import difflib
import importlib
import importlib.util
import inspect
import linecache
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from hetbench import hookspecs
from hetbench.plugin.benchmark import Benchmark
from hetbench.plugin.declarations import Extension, Plugin
from hetbench.plugin.functions.hooks import FunctionHooks
from hetbench.plugin.pickling import FILE_MODULE
from hetbench.plugin.sources import PACKAGE
from hetbench.plugin.variables import noting_variables
from hetbench.support.errors import DeviceMemoryError, HetbenchError, PluginError, unknown
from hetbench.verification.arrays import is_out_of_memory


@dataclass(frozen=True)
class HookModule:
    """A loaded module of hooks: a plugin's or an extension's."""

    origin: str  # the module's name or its file's path, from which another process loads it
    description: Plugin | Extension
    hooks: pluggy.HookRelay
    module: ModuleType

    @property
    def file(self) -> Path:
        return Path(inspect.getfile(self.module)).resolve()

    @property
    def imports(self) -> set[str]:
        """The modules that its global names come from."""
        values = (
            value
            for value in vars(self.module).values()
            if callable(value) or inspect.ismodule(value)
        )
        return {
            str(getattr(v, "__name__" if inspect.ismodule(v) else "__module__", "")) for v in values
        }

    def implements(self, hook: str) -> bool:
        return bool(getattr(self.hooks, hook).get_hookimpls())

    def takes(self, hook: str, argument: str) -> bool:
        functions = getattr(self.hooks, hook).get_hookimpls()
        return any(argument in function.argnames for function in functions)

    def call(self, hook: str, **arguments: object) -> Any:
        """Call a hook in this process. Its exception becomes a `PluginError` with file and line."""
        try:
            return getattr(self.hooks, hook)(**arguments)
        except (HetbenchError, OSError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            if is_out_of_memory(error):
                raise DeviceMemoryError(f"{hook} {describe_exception(error)}") from error
            name = self.description.name
            raise PluginError(f"{hook} of {name} {describe_exception(error)}") from error


def load_origin(origin: str) -> HookModule:
    # pluggy sends a hook call to every registered plugin, so each module gets its own manager.
    manager = pluggy.PluginManager("hetbench")
    manager.add_hookspecs(hookspecs)
    try:
        with noting_variables():
            module = _import(origin)
        _refuse_unknown_arguments(manager, module)
        manager.register(module, name=origin)
        if not manager.hook.describe.get_hookimpls() and (benchmark := _benchmark_in(module)):
            manager.register(FunctionHooks(benchmark))
        _refuse_unknown_hooks(manager)
        loaded = HookModule(origin, manager.hook.describe(), manager.hook, module)
    except (Exception, SystemExit) as error:
        raise PluginError(f"{origin} does not load: {describe_exception(error)}") from error
    _check_contract(loaded)
    return loaded


def describe_exception(error: BaseException) -> str:
    """An exception in one line, with the innermost file and line of the plugin's own code."""
    if isinstance(error, HetbenchError):
        return str(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<")
        and not Path(frame.filename).resolve().is_relative_to(PACKAGE)
        and not {"pluggy", "importlib"} & set(Path(frame.filename).parts)
    ]
    # The outermost frame left is the hook. Frames in other folders are libraries that it called.
    folder = Path(frames[0].filename).parent if frames else None
    in_plugin = [
        f for f in frames if Path(f.filename).parent == folder or _is_from_text(f.filename)
    ]
    location = f" ({Path(in_plugin[-1].filename).name}:{in_plugin[-1].lineno})" if in_plugin else ""
    return f"raised {type(error).__name__}: {error}{location}"


def _is_from_text(file: str) -> bool:
    """Code that a plugin runs from a string is its own too. Its cached lines have no date."""
    entry: tuple[object, ...] = linecache.cache.get(file, ())
    return entry[1:2] == (None,)


def _benchmark_in(module: ModuleType) -> Benchmark | None:
    by_id = {id(value): value for value in vars(module).values() if type(value) is Benchmark}
    found = list(by_id.values())
    if found[1:]:
        names = " and ".join(benchmark.name for benchmark in found)
        raise PluginError(f"it has the benchmarks {names}; give each a file of its own")
    return found[0] if found else None


def _refuse_unknown_arguments(manager: pluggy.PluginManager, module: ModuleType) -> None:
    for hook in hookspecs.HOOKS:
        if hasattr(module, hook) and manager.parse_hookimpl_opts(module, hook) is not None:
            known = inspect.signature(getattr(hookspecs, hook)).parameters
            for name, argument in inspect.signature(getattr(module, hook)).parameters.items():
                is_positional = argument.kind is argument.POSITIONAL_OR_KEYWORD
                if is_positional and argument.default is argument.empty and name not in known:
                    raise PluginError(str(unknown(f"argument of {hook}", name, known)))


def _refuse_unknown_hooks(manager: pluggy.PluginManager) -> None:
    for name, caller in vars(manager.hook).items():
        if name not in hookspecs.HOOKS and not all(i.optionalhook for i in caller.get_hookimpls()):
            close = difflib.get_close_matches(name, hookspecs.HOOKS, 1) or hookspecs.HOOKS
            raise PluginError(f"unknown hook {name!r}; rename it to {' or '.join(close)}")


def _check_contract(loaded: HookModule) -> None:
    origin, description = loaded.origin, loaded.description
    if loaded.implements("describe") and not isinstance(description, Plugin | Extension):
        kind = type(description).__name__
        raise PluginError(f"{origin}: describe returned {kind}, not Plugin or Extension")
    is_extension = isinstance(description, Extension)
    for hook in ("run_kernel",) if is_extension else hookspecs.REQUIRED:
        if not loaded.implements(hook):
            other = ", and has no hetbench.Benchmark either" if hook == "describe" else ""
            raise PluginError(
                f"{origin} lacks the hook {hook}, marked with @hetbench.hookimpl{other}"
            )
    takes_state = loaded.takes("run_kernel", "state")
    if takes_state and hasattr(loaded.module, "setup") and not loaded.implements("setup"):
        raise PluginError(f"{origin}: run_kernel takes state; mark setup with @hetbench.hookimpl")
    for hook in hookspecs.OWNERS_ONLY if is_extension else ():
        if loaded.implements(hook):
            raise PluginError(f"{origin}: {hook} belongs to the plugin that it extends; remove it")


def _import(origin: str) -> ModuleType:
    if not origin.endswith(".py"):
        return importlib.import_module(origin)
    path = Path(origin)
    spec = importlib.util.spec_from_file_location(FILE_MODULE + path.stem, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Like a script, it may import the modules beside it.
    sys.path[:] = dict.fromkeys([str(path.parent), *sys.path])
    spec.loader.exec_module(module)
    return module
