"""Finds plugins, by entry point or by path, and merges in their extensions' variants."""

import dataclasses
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import NamedTuple, Self

from hetbench.hookspecs import ENTRY_POINT_GROUP
from hetbench.plugin.benchmark import Benchmark, Implementation
from hetbench.plugin.declarations import Extension, Plugin, Variant
from hetbench.plugin.functions.hooks import FunctionHooks
from hetbench.plugin.loading import HookModule, load_origin
from hetbench.plugin.pickling import as_plugin
from hetbench.plugin.sources import Source, is_installed
from hetbench.support.errors import InputError, PluginError, unknown
from hetbench.support.system import refuse_windows


class Code(NamedTuple):
    """Where a worker process finds a variant. An origin is a module's name or a `.py` file."""

    plugin_origin: str
    variant_origin: str  # which differs from the plugin's if an extension added the variant
    variant_file: Path
    variant: str
    arrays: str | None  # the library whose arrays the variant takes
    imports: tuple[str, ...] = ()  # the modules that these import at their top
    home_arrays: str | None = None  # the library in which the plugin makes its inputs


@dataclass(frozen=True)
class LoadedPlugin:
    """A plugin whose `description` includes the variants that extensions add."""

    owner: HookModule  # the plugin's own module
    description: Plugin
    added: Mapping[str, HookModule] = field(default_factory=dict)  # extensions, by variant name
    named_extension: HookModule | None = None  # set if `--plugin` named an extension
    broken: Mapping[str, PluginError] = field(default_factory=dict)  # packages that do not load

    @property
    def requested(self) -> HookModule:
        """The module that the user named: the plugin's own, or an extension."""
        return self.named_extension or self.owner

    def variant(self, name: str) -> Variant:
        try:
            return self.description.variant(name)
        except InputError as error:
            causes = "".join(f"; {who} is broken: {why}" for who, why in self.broken.items())
            raise InputError(f"{error}{causes}") from None

    def provider(self, variant: Variant) -> HookModule:
        """The module whose `setup` and `run_kernel` serve a variant."""
        return self.added.get(variant.name, self.owner)

    def code(self, variant: Variant) -> Code:
        provider = self.provider(variant)
        imports = tuple(sorted({*self.owner.imports, *provider.imports}))
        origins = (self.owner.origin, provider.origin)
        return Code(
            *origins, provider.file, variant.name, variant.arrays, imports, self.description.arrays
        )

    def with_function(self, new: Implementation) -> tuple[Variant, Code]:
        """A function of this process as a variant. It is pickled now, with what it refers to."""
        plugin = self.description
        single = Benchmark(plugin.name, parameters=plugin.parameters, buffers=plugin.buffers)
        single.inputs(dict)  # neither is ever called, since the plugin's own hooks serve
        single.reference(dict)
        single.implementations[new.variant.name] = new
        home = sys.modules.get(getattr(new.function, "__module__", ""))
        is_library = is_installed(Path(getattr(home, "__file__", None) or ""))
        single.module = home.__name__ if home and not is_library else ""
        variant, file = FunctionHooks(single).describe().variants[-1], as_plugin(single)
        code = Code(self.owner.origin, file, Path(file), variant.name, variant.arrays)
        return variant, code._replace(home_arrays=self.description.arrays)

    def sources(self, variants: Sequence[Variant]) -> list[Source]:
        """The plugin's source, then that of each extension that provides one of the variants."""
        modules = {module.origin: module for module in [self.owner, *map(self.provider, variants)]}
        return [Source.of(origin, module.file) for origin, module in modules.items()]

    def extended(self, module: HookModule) -> Self:
        extension = module.description
        variants = [dataclasses.replace(v, provider=extension.name) for v in extension.variants]
        try:
            merged = [*self.description.variants, *variants]
            description = dataclasses.replace(self.description, variants=merged)
        except PluginError as error:
            raise PluginError(f"{module.origin}: with its variants, {error}") from None
        added = {**self.added, **dict.fromkeys((v.name for v in variants), module)}
        return dataclasses.replace(self, description=description, added=added)


def load_plugin(name: str | Path, *, with_extensions: bool = True) -> LoadedPlugin:
    """Load an installed plugin by its name, or a `.py` file by its path.

    If `name` is an extension, the plugin that it extends is loaded with it. `with_extensions` also
    adds the variants of all installed extensions.
    """
    refuse_windows()
    named = _load_named(str(name))
    if isinstance(named.description, Plugin):
        plugin = LoadedPlugin(named, named.description)
    else:
        owner = _owner(named, named.description)
        plugin = dataclasses.replace(owner.extended(named), named_extension=named)
    return _with_extensions(plugin, _load_installed()) if with_extensions else plugin


def installed_plugins() -> dict[str, Plugin | PluginError]:
    """Each installed plugin's description, or the error that keeps it from loading.

    An extension's variants are in its plugin's description. Only a broken extension has an entry.
    """
    modules = _load_installed()
    plugins: dict[str, Plugin | PluginError] = {}
    for name, module in modules.items():
        if isinstance(module, PluginError):
            plugins[name] = module
        elif isinstance(module.description, Plugin):
            plugin = _with_extensions(LoadedPlugin(module, module.description), modules)
            plugins |= {name: plugin.description, **plugin.broken}
        else:
            try:
                _owner(module, module.description)
            except PluginError as error:
                plugins[name] = error
    return plugins


def _load_named(name: str) -> HookModule:
    if name.endswith(".py"):
        if not Path(name).is_file():
            raise InputError(f"{name}: no such plugin file")
        return load_origin(str(Path(name).resolve()))
    points = {point.name: point for point in reversed(_entry_points())}
    if name not in points:
        advice = "or install yours with `pip install -e .`, or give the path of its .py file"
        raise InputError(f"{unknown('plugin', name, sorted(points))}; {advice}")
    return load_origin(points[name].module)


def _owner(module: HookModule, extension: Extension) -> LoadedPlugin:
    name = extension.plugin
    try:
        owner = _load_named(str(module.file.parent / name) if name.endswith(".py") else name)
    except (InputError, PluginError) as error:
        raise PluginError(f"{module.origin} cannot extend {name}: {error}") from None
    if not isinstance(owner.description, Plugin):
        raise PluginError(f"{module.origin} cannot extend {name}, which is itself an extension")
    return LoadedPlugin(owner, owner.description)


def _with_extensions(
    plugin: LoadedPlugin, modules: Mapping[str, HookModule | PluginError]
) -> LoadedPlugin:
    broken = {}
    for name, module in modules.items():
        if isinstance(module, PluginError):
            broken[name] = module
        elif (
            isinstance(module.description, Extension)
            and module.description.plugin == plugin.description.name
            and module.description.name != plugin.requested.description.name
        ):
            try:
                plugin = plugin.extended(module)
            except PluginError as error:
                broken[name] = error
    return dataclasses.replace(plugin, broken=broken)


def _load_installed() -> dict[str, HookModule | PluginError]:
    modules: dict[str, HookModule | PluginError] = {}
    points = _entry_points()
    for point in points:
        key = f"{point.name} ({_package(point)})" if point.name in modules else point.name
        try:
            _refuse_duplicate(point.name, point, points)
            module = load_origin(point.module)
            _refuse_duplicate(module.description.name, point, points)
            _check_commands(module)
            modules[key] = module
        except PluginError as error:
            modules[key] = error
    return modules


def _refuse_duplicate(
    name: str, point: metadata.EntryPoint, points: Iterable[metadata.EntryPoint]
) -> None:
    holder = next((other for other in points if other.name == name), point)
    if holder.module != point.module:
        raise PluginError(
            f"{point.module} has the duplicate name {name!r}, which {holder.module} of "
            f"{_package(holder)} already has; rename it, or uninstall one of them"
        )


def _check_commands(module: HookModule) -> None:
    """Refuse a command that Typer cannot build, which would otherwise break all of `bench`."""
    commands = module.description.commands if isinstance(module.description, Plugin) else {}
    for name, command in commands.items():
        import typer

        try:
            app = typer.Typer(add_completion=False)
            app.command(name)(command)
            typer.main.get_command(app)
        except Exception as error:
            raise PluginError(
                f"{module.origin}: Typer refuses its command {name}: {error}"
            ) from None


def _entry_points() -> list[metadata.EntryPoint]:
    """hetbench's entry points, the built-in ones first: of two with one name, the first wins."""
    points = sorted(
        metadata.entry_points(group=ENTRY_POINT_GROUP),
        key=lambda point: (_package(point) != "hetbench", point.name, point.module),
    )
    return list({(point.name, point.module): point for point in points}.values())


def _package(point: metadata.EntryPoint) -> str:
    return point.dist.name if point.dist else point.module
