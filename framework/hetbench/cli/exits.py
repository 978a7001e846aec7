"""How a command ends: its exit status and its last message, and never a traceback.

- 0: all that ran was right, and some variant besides the reference was verified, unless only the
  reference was named.
- 1: a wrong answer, a failed or unfinished row, or a regression; or too little ran.
- 2: bad usage or input; an output or a cache that cannot be written; or too little memory for
  `bench align` or `bench motif`.
- 130: Ctrl-C, SIGTERM or SIGHUP. Temporary files are removed.
- 141: the reader of standard output closed it.

Data goes to standard output, and progress and warnings to standard error. Files are written whole
or not at all. If a signal, a bad later workload or a plugin's bad `summarize` or `work` stops a
run, the rows measured so far are still printed and saved.
"""

import contextlib
import errno
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from hetbench.support.errors import DeviceMemoryError, HetbenchError, InputError, PluginError

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130  # as a shell reports SIGINT
EXIT_PIPE_CLOSED = 141  # and SIGPIPE
# After Ctrl-C, flushing standard output gets this long. Its reader may have stopped reading.
LAST_OUTPUT_SECONDS = 2.0


def interrupt_on_signals() -> None:
    """Clean up after SIGTERM and SIGHUP as after Ctrl-C. `nohup` keeps its effect."""

    def hang_up(*_: object) -> NoReturn:
        signal.signal(signal.SIGHUP, lambda *_: None)  # the terminal and the shell each send one
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, hang_up)


def with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            try:
                command(**arguments)
            except SystemExit:
                sys.stdout.flush()
                raise
            sys.stdout.flush()
        except KeyboardInterrupt:
            saying = threading.Thread(target=_say_last, args=("interrupted",), daemon=True)
            saying.start()
            with contextlib.suppress(KeyboardInterrupt):
                saying.join(LAST_OUTPUT_SECONDS)
            os._exit(EXIT_INTERRUPTED)  # an ordinary exit would wait for threads in compiled code
        except BrokenPipeError:
            _exit(EXIT_PIPE_CLOSED)
        except (InputError, PluginError, DeviceMemoryError) as error:
            _exit(EXIT_BAD_INPUT, f"error: {error}")
        except HetbenchError as error:
            _exit(EXIT_FAILED, f"error: {error}")
        except MemoryError as error:
            _exit(EXIT_BAD_INPUT, f"error: out of memory. {error}".strip())
        except OSError as error:
            is_closed = error.errno == errno.EBADF and not error.filename
            cause = f"{error.filename or 'output'}: {error.strerror or error}"
            _exit(EXIT_BAD_INPUT, f"error: {'standard output is closed' if is_closed else cause}")

    return guarded


def _exit(status: int, message: str = "") -> NoReturn:
    _say_last(message)
    sys.exit(status)


def _say_last(message: str) -> None:
    """A stream that fails is pointed at /dev/null, or Python would fail on it again at its exit."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, message and f"{message}\n")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
