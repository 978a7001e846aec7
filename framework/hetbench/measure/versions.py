"""Which source hetbench and a plugin have, in a form that another machine or a later run checks."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Self

from hetbench.hookspecs import ENTRY_POINT_GROUP
from hetbench.plugin.declarations import Variant
from hetbench.plugin.registry import LoadedPlugin
from hetbench.plugin.sources import PACKAGE, fingerprint

KERNEL_SUFFIXES = (".c", ".cl", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".inc", ".ptx")


@dataclass(frozen=True)
class Source:
    """A module with the code around it. `origin` is its name, or the path of a file."""

    origin: str
    file: Path
    version: str | None
    digest: str

    @classmethod
    def of(cls, origin: str, file: Path) -> Self:
        return cls(origin, file, _installed_version(origin), _digest(file))

    @property
    def is_file(self) -> bool:
        return self.origin.endswith(".py")

    @property
    def name(self) -> str:
        return self.file.name if self.is_file else self.origin.partition(".")[0]

    @property
    def label(self) -> str:
        return " ".join(filter(None, (self.name, self.version, f"(source {self.digest[:12]})")))

    def is_unchanged(self) -> bool:
        return _digest(self.file) == self.digest


def own_source() -> Source:
    return Source.of("hetbench", PACKAGE / "__init__.py")


def plugin_sources(plugin: LoadedPlugin, variants: Sequence[Variant]) -> list[Source]:
    """The plugin's, then those of the extensions that provide any of the variants."""
    modules = {one.origin: one for one in [plugin.owner, *map(plugin.provider, variants)]}
    return [Source.of(origin, module.file) for origin, module in modules.items()]


def code_files(module_file: Path) -> dict[str, Path]:
    """Python and kernel files, by their paths from the folder that imports would search.

    They are those of the module's top-level package. A lone module has the ones in its folder, the
    packages there, and the kernels one folder down.
    """
    root = module_file.parent
    if _is_package(root):
        while _is_package(root):
            package, root = root, root.parent
        files = list(package.rglob("*"))
    elif root.name in ("site-packages", "dist-packages"):
        files = [module_file]
    else:
        files = [*root.glob("*"), *(f for f in root.glob("*/*") if f.suffix in KERNEL_SUFFIXES)]
        files += [file for mark in root.glob("*/__init__.py") for file in mark.parent.rglob("*")]
    code = (file for file in files if file.suffix in (".py", *KERNEL_SUFFIXES) and file.is_file())
    named = sorted((file.relative_to(root).as_posix(), file) for file in code)
    return {name: file for name, file in named if "/." not in f"/{name}" or file == module_file}


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def _digest(module_file: Path) -> str:
    files = code_files(module_file)
    return hashlib.sha256(ascii([*files, fingerprint(files.values())]).encode()).hexdigest()


def _installed_version(origin: str) -> str | None:
    points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    owners = (p.dist for p in points if p.dist and origin in (p.module, p.dist.name))
    return next((owner.version for owner in owners), None)
