"""`bench` in this process, for tests of many inputs: starting a process takes most of a second."""

import contextlib
import io
import signal
import subprocess
import sys
import warnings
from unittest import mock

from hetbench import cli


def bench_in_process(*arguments):
    """Like `support.bench`. An error that would print a traceback is raised."""
    output, errors = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
    command = ["bench", *map(str, arguments)]
    with (
        mock.patch.object(sys, "argv", command),
        mock.patch.object(signal, "signal"),
        mock.patch.object(warnings, "formatwarning"),
        warnings.catch_warnings(),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(errors),
    ):
        warnings.showwarning = lambda *shown: errors.write(warnings.formatwarning(*shown[:4]))
        try:
            cli.main()
        except SystemExit as end:
            status = end.code
    texts = (stream.buffer.getvalue().decode() for stream in (output, errors))
    return subprocess.CompletedProcess(command, status, *texts)
