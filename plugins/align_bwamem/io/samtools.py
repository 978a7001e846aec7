"""A pipe of samtools commands. Each is a process, since pysam runs only one at a time."""

import contextlib
import importlib.util
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, BinaryIO, NamedTuple, cast

from align_bwamem.workers import in_background
from hetbench import InputError

Command = Sequence[str]  # the words after `samtools`
SCRIPT = Path(__file__).with_name("samtools_main.py")
SHOWN_LINES = 4  # the cause comes first, and then what failed because of it


class _Step(NamedTuple):
    name: str
    process: Popen[bytes]
    messages: Future[bytes]


class Pipe(NamedTuple):
    subject: str | Path  # the file that errors name
    steps: Sequence[_Step]

    @property
    def input(self) -> BinaryIO:
        return cast(BinaryIO, self.steps[0].process.stdin)

    @property
    def output(self) -> BinaryIO:
        return cast(BinaryIO, self.steps[-1].process.stdout)

    def end_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):  # `wait` finds the cause
            self.input.close()

    def wait(self) -> None:
        """Wait for the end, and raise the error of the first command that failed by itself."""
        for name, process, messages in self.steps:
            if process.wait() not in (0, -signal.SIGPIPE):
                lines = filter(None, messages.result().decode(errors="replace").splitlines())
                cause = "; ".join(list(lines)[:SHOWN_LINES]) or f"exit status {process.returncode}"
                raise InputError(f"{self.subject}: samtools {name} failed: {cause}")
        if any(step.process.returncode for step in self.steps):
            raise BrokenPipeError


def require_pysam(purpose: str) -> None:
    if not importlib.util.find_spec("pysam"):
        raise InputError(f"{purpose} needs pysam; run `pip install pysam`")


@contextlib.contextmanager
def started(
    subject: str | Path,
    commands: Sequence[Command],
    output: IO[bytes] | int = PIPE,
    folder: Path | None = None,
) -> Iterator[Pipe]:
    """Start the commands in `folder`. Those that still run after the block are killed.

    htslib looks for a CRAM file's reference only in that folder, where each contig is a file named
    by its MD5, and so never asks a server.
    """
    variables = {**os.environ, "REF_PATH": "./%s", "REF_CACHE": "./%s"}
    variables["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    steps: list[_Step] = []
    try:
        for command in commands:
            source = steps[-1].process.stdout if steps else None
            process = Popen(
                [sys.executable, "-P", SCRIPT, *command],
                stdin=source or PIPE,
                stdout=output if len(steps) == len(commands) - 1 else PIPE,
                stderr=PIPE,
                cwd=folder,
                env=variables,
            )
            steps.append(_Step(command[0], process, _read_in_background(process.stderr)))
            if source:
                source.close()
        yield Pipe(subject, steps)
    finally:
        for step in steps:
            step.process.kill()
        for step in steps:
            step.process.wait()
            for stream in filter(None, (step.process.stdin, step.process.stdout)):
                with contextlib.suppress(OSError):
                    stream.close()


def _read_in_background(stream: IO[bytes] | None) -> Future[bytes]:
    def read() -> bytes:
        with cast(BinaryIO, stream) as messages:
            return messages.read()

    return in_background(read)
