"""The modules that a worker has imported, and how it unloads a plugin's between two workloads."""

import sys
from collections.abc import Iterable
from pathlib import Path

from hetbench.plugin.sources import INSTALL_FOLDERS, PACKAGE, top_package


def forget_modules(own_files: Iterable[Path]) -> bool:
    """Make the next import run a plugin's own modules anew, as a fresh process would.

    They are its package or, for a lone file, the modules and packages beside it. Return False if
    one is compiled, and so cannot be run again.
    """
    homes = {top_package(file) or file for file in own_files}
    folders = {
        home.parent for home in homes if home.suffix and home.parent.name not in INSTALL_FOLDERS
    }
    files = module_files()
    own = set()
    for name in (name for name in files if "." not in name or name.partition(".")[0] not in files):
        file = Path(files[name]).resolve()
        depth = name.count(".") + (file.stem == "__init__")
        top = [file, *file.parents][: depth + 1][-1]
        if top != PACKAGE and (top in homes or top.parent in folders):
            own.add(name.partition(".")[0])
    forgotten = [name for name in sys.modules if name.partition(".")[0] in own]
    for name in forgotten:
        del sys.modules[name]
    return not any(files.get(name, "").endswith(".so") for name in forgotten)


def module_files() -> dict[str, str]:
    """The file of each imported module that has one, by the module's name."""
    spaces = {name: getattr(module, "__dict__", {}) for name, module in list(sys.modules.items())}
    files = {name: space.get("__file__") for name, space in spaces.items()}
    return {name: file for name, file in files.items() if isinstance(file, str)}
