"""Runs a variant under compute-sanitizer or Oclgrind."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hetbench.devices.info import SIMULATED
from hetbench.results.failures import Failure, Kind
from hetbench.session.checks.kept_worker import KeptWorker
from hetbench.session.checks.sanitizer_logs import cuda_findings, oclgrind_findings, tool_failure
from hetbench.session.inputs import Inputs
from hetbench.session.trial import Trial
from hetbench.session.workers.pool import Pool
from hetbench.support.scratch import scratch_folder


class Tool(NamedTuple):
    name: str
    command: str  # up to the log file's name


def _compute_sanitizer(tool: str, options: str = "") -> Tool:
    # The libraries must allocate each array by itself, and compile with line numbers.
    variables = (
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1 XLA_PYTHON_CLIENT_ALLOCATOR=platform "
        "CUPY_CUDA_COMPILE_WITH_DEBUG=1 PYCUDA_DEFAULT_NVCC_FLAGS=-lineinfo"
    )
    common = "--show-backtrace device --report-api-errors no --log-file"
    return Tool(tool, f"env {variables} compute-sanitizer --tool {tool} {options} {common}")


TOOLS: dict[str, Sequence[Tool]] = {
    "cpu": [],
    "cuda": [
        _compute_sanitizer("memcheck", "--padding 512"),
        _compute_sanitizer("racecheck"),
        # Downloading a buffer whose end is unused is no mistake.
        _compute_sanitizer("initcheck", "--check-api-memory-access no"),
    ],
    # Oclgrind's --uninitialized is left out: it faults on right kernels that build vectors.
    "opencl": [
        Tool(
            "Oclgrind",
            f"oclgrind --data-races --max-errors 1 --local-mem-size {64 << 10} "
            f"--global-mem-size {2 << 30} --log",
        )
    ],
}
_PROGRAMS = {
    "cuda": ("compute-sanitizer", "install the CUDA toolkit and add its bin folder"),
    "opencl": ("oclgrind", "install it, as with `apt install oclgrind`"),
}


class ToolError(Failure):
    """The tool reported a failure of its own, or did not watch the process at all."""


def why_missing(backend: str) -> str | None:
    program, cure = _PROGRAMS.get(backend, ("", ""))
    return f"{program} is not on PATH; {cure}" if program and not shutil.which(program) else None


class Sanitizer(KeptWorker):
    """If the tool cannot run the variant, the failure is `SANITIZER_FAILED`, and blames no one."""

    def __init__(self, pool: Pool, trial: Trial, tool: Tool, log: Path) -> None:
        super().__init__(pool, trial, [*tool.command.split(), str(log)])
        self._name, self._log = tool.name, log
        self._is_simulated = self.opening.device.backend == "opencl"
        if self._is_simulated:  # Oclgrind's is the only device there
            device = replace(self.opening.device, name="opencl:0", identity=SIMULATED, is_gpu=False)
            self.opening = replace(self.opening, device=device)

    def check(self, folder: Path, timeout: float | None = None) -> float:
        try:
            seconds = self.verify(folder, timeout)
        except Failure as failure:
            self._raise_findings()
            # A simulator has faults of its own.
            is_wrong = failure.kind is Kind.WRONG_ANSWER and not self._is_simulated
            if not is_wrong and failure.kind.is_final:
                failure.kind = Kind.SANITIZER_FAILED
            raise failure.after(f"under {self._name}") from None
        self._raise_findings()
        if not self._log.exists():
            reason = f"{self._name} wrote no log, so it did not watch the process"
            raise ToolError(Kind.SANITIZER_FAILED, reason)
        return seconds

    def _may_be_stale(self, failure: Failure) -> bool:
        self._raise_findings()  # before a new process overwrites the log
        return super()._may_be_stale(failure)

    def _raise_findings(self) -> None:
        name, log = self._name, self._log.read_text(errors="replace") if self._log.exists() else ""
        findings = oclgrind_findings(log) if self._is_simulated else cuda_findings(log, name)
        if finding := next(findings, None):
            raise Failure(Kind.SANITIZER_FINDING, f"{name} found: {finding}")
        if failure := tool_failure(log):
            raise ToolError(Kind.SANITIZER_FAILED, f"{name} says: {failure}")


@contextmanager
def open_sanitizer(pool: Pool, trial: Trial, tool: Tool) -> Iterator[Sanitizer]:
    with scratch_folder() as folder, closing(Sanitizer(pool, trial, tool, folder / "log")) as one:
        yield one


def sanitize(pool: Pool, inputs: Inputs, trial: Trial) -> None:
    """Make one call under each tool of the trial's back end."""
    tools = TOOLS[trial.opening.device.backend]
    try:
        for tool in tools:
            with open_sanitizer(pool, trial, tool) as sanitizer:
                sanitizer.check(inputs.folder)
    except Failure as failure:
        is_unchecked = failure.kind is Kind.SANITIZER_FAILED
        trial.failure = failure.after("not checked") if is_unchecked else failure
    else:
        trial.evidence.sanitizers = [tool.name for tool in tools]
