"""An asv plugin that adds the environment type `hetbench`, for a plugin's own repository.

Each commit is built and installed as usual. Its dependencies, hetbench and PyCUDA included, are
imported from the environment that runs asv, since they may not be in any package index.
"""

import sys
import sysconfig
from pathlib import Path
from typing import Any

from asv.plugins.virtualenv import Virtualenv


class Borrowing(Virtualenv):  # type: ignore[misc]
    tool_name = "hetbench"

    def __init__(self, conf: Any, *arguments: Any) -> None:
        super().__init__(conf, *arguments)
        self._executable = sys.executable
        self._project_folder = Path(conf.repo).resolve()

    def create(self) -> None:
        """Create the environment, with our `sys.path` after its own so that the commit wins."""
        super().create()
        site = sysconfig.get_path("purelib", "venv", {"base": self._path})
        folders = (Path(entry).resolve() for entry in sys.path)
        lines = [f"{folder}\n" for folder in folders if self._is_borrowed(folder)]
        Path(site, "borrowed.pth").write_text("".join(lines))

    def _is_borrowed(self, folder: Path) -> bool:
        library = Path(sysconfig.get_path("stdlib")).resolve()
        if folder in (library, library / "lib-dynload"):
            return False  # pip hides what a .pth file names from a build, which needs these
        # An editable install of the project must not stand in for what a commit lacks.
        is_installed = folder.is_relative_to(Path(sys.prefix).resolve())
        return is_installed or not folder.is_relative_to(self._project_folder)

    def _install_requirements(self) -> None:
        if self._requirements:
            super()._install_requirements()
