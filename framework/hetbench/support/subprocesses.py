"""Runs hetbench's own functions in fresh Python processes."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from hetbench.support.system import fill_closed_streams, refuse_windows

_Result = TypeVar("_Result")


class SubprocessFailedError(Exception):
    """The process raised or crashed. The message is the last line of its standard error."""


def python_command(function: Callable[[], None]) -> tuple[list[str], dict[str, str]]:
    """The command and environment that call `function` with this process's import path."""
    refuse_windows()
    code = f"from {function.__module__} import {function.__name__} as main; main()"
    path = os.pathsep.join(entry or os.curdir for entry in sys.path)
    return [sys.executable, "-P", "-c", code], {**os.environ, "PYTHONPATH": path}


def call_in_subprocess(
    function: Callable[..., _Result],
    *arguments: Any,
    timeout: float | None = None,
    variables: Mapping[str, str] | None = None,
) -> _Result:
    """Return `function(*arguments)`, computed in a fresh process with these extra `variables`."""
    fill_closed_streams()
    command, environment = python_command(_answer_call)
    # The result comes back in a file, since drivers and plugins print to standard output.
    with tempfile.TemporaryFile() as result_file:
        done = subprocess.run(
            [*command, str(result_file.fileno())],
            input=pickle.dumps((function, arguments)),
            env={**environment, **(variables or {})},
            pass_fds=[result_file.fileno()],
            capture_output=True,
            timeout=timeout,
            check=False,
        )
        if done.returncode or not result_file.seek(0, os.SEEK_END):
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise SubprocessFailedError(cause or f"exit status {done.returncode}")
        result_file.seek(0)
        result: _Result = pickle.load(result_file)
    return result


def _answer_call() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    with os.fdopen(int(sys.argv[1]), "wb") as result_file:
        pickle.dump(function(*arguments), result_file)
