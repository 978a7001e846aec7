"""Turns a forked worker into a new interpreter, if its variant sets a library's variables.

A library may read them only when it is imported, which the fork server has already done.
"""

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from hetbench.plugin.sources import python_files
from hetbench.plugin.variables import changed_since
from hetbench.support.subprocesses import python_command
from hetbench.worker.commands import Calibrate, Open, SetUp
from hetbench.worker.usage import list_usage

# How the variables of the libraries in `usage.FORK_SAFE` begin.
PREFIXES = ("CUPY_", "JAX_", "NUMBA_", "PYOPENCL_", "PYTORCH_", "SCIPY_", "TORCH", "TRITON_")


class Restart:
    """Creating it notes the surroundings that the process began with."""

    def __init__(self, entry: Callable[[], None], descriptor: int) -> None:
        self._command, self._variables = python_command(entry)
        self._descriptor, self._folder = descriptor, Path.cwd()

    def is_needed(self, opening: Open) -> bool:
        names = {name for name in changed_since(self._variables) if name.startswith(PREFIXES)}
        if not names:
            return False
        if opening.old_tree and names & opening.old_tree.variables.keys():
            return True
        # Libraries set some of these for themselves. The plugin's are spelt out in its code.
        files = {*python_files(opening.code.variant_file), *list_usage(()).files}
        texts = (file.read_bytes() for file in files if file.suffix == ".py" and file.is_file())
        return any(os.fsencode(name) in text for text in texts for name in names)

    def begin_again(self, opening: Open, set_up: SetUp | Calibrate) -> NoReturn:
        """The new interpreter obeys both commands, and gives the parent its reply to the second."""
        sys.stdout.flush()
        os.chdir(self._folder)
        os.set_inheritable(self._descriptor, True)
        arguments = [str(self._descriptor), pickle.dumps([opening, set_up]).hex()]
        os.execve(self._command[0], [*self._command, *arguments], self._variables)
