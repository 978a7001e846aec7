"""Makes a process import a repository's modules from a copy of another revision."""

import importlib.util
import os
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from hetbench.plugin.sources import PACKAGE, home_folder, is_installed
from hetbench.plugin.variables import Settings


@dataclass(frozen=True)
class OldTree:
    """`copy` holds the files of another revision of the working tree at `root`."""

    root: Path
    copy: Path
    plugin_file: Path  # in the working tree
    variables: Settings  # in place of those that the working tree's plugin set when it was loaded

    def moved(self, path: Path) -> Path:
        """A path's counterpart in the copy. Libraries and hetbench itself have none."""
        real = path.resolve()
        is_kept = is_installed(real) or any(map(real.is_relative_to, (PACKAGE, self.copy)))
        if is_kept or not real.is_relative_to(self.root):
            return path
        return self.copy / real.relative_to(self.root)

    def enter(self) -> None:
        """Make the imports, relative paths and variables that led into the tree lead here."""
        entries = (Path(entry).resolve() for entry in sys.path)
        sys.path[:] = [
            str(entry if entry == PACKAGE.parent else self.moved(entry)) for entry in entries
        ]
        if ((home := self.moved(home_folder(self.plugin_file))) / "__init__.py").exists():
            sys.path.append(str(home.parent))  # for child processes, which lack this finder
        for name, setting in self.variables.items():
            if setting is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = setting
        for name, value in os.environ.items():
            os.environ[name] = os.pathsep.join(map(self._moved_setting, value.split(os.pathsep)))
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        sys.meta_path.insert(0, self)
        (folder := self.moved(Path.cwd())).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)

    def _moved_setting(self, text: str) -> str:
        """A path in an environment variable leads to the copy, if the copy has that file."""
        is_path = os.path.isabs(text) and os.path.exists(text)  # noqa: PTH110, PTH117
        moved = self.moved(Path(text)) if is_path else None
        return str(moved) if moved and moved != Path(text) and moved.exists() else text

    def find_spec(self, name: str, *arguments: Any) -> ModuleSpec | None:
        """Redirect what an editable install's own finder finds, which ignores `sys.path`."""
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, *arguments) for finder in finders)), None)
        if not (spec and spec.has_location and spec.origin):
            return spec
        if (file := self.moved(Path(spec.origin))) == Path(spec.origin):
            return spec
        if not file.exists():
            raise ModuleNotFoundError(f"No module named {name!r} in that revision", name=name)
        return importlib.util.spec_from_file_location(name, file)
