"""Runs a variant under compute-sanitizer or Oclgrind, and reads what they find."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hetbench.devices.info import SIMULATED
from hetbench.measure.process import Report, VariantError, WorkerProcess
from hetbench.measure.sanitizer_logs import cuda_findings, oclgrind_findings, tool_failure
from hetbench.support.scratch import scratch_folder
from hetbench.worker.job import Job, ProcessResult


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


class NotCheckedError(Exception):
    """The tool could not run the variant. That says nothing against the variant."""


class ToolError(NotCheckedError):
    """The tool reported a failure of its own, or did not watch the process at all."""


def why_missing(backend: str) -> str | None:
    program, cure = _PROGRAMS.get(backend, ("", ""))
    return f"{program} is not on PATH; {cure}" if program and not shutil.which(program) else None


class Sanitizer:
    """Runs one case's jobs in a process under one tool."""

    def __init__(self, tool: Tool, log: Path) -> None:
        self._tool, self._log = tool, log
        self._process: WorkerProcess | None = None

    def run(self, job: Job, report: Report) -> ProcessResult:
        """One verified call. A finding is a `VariantError`, and a failure `NotCheckedError`."""
        command, name = [*self._tool.command.split(), str(self._log)], self._tool.name
        job = replace(job, sanitizer=command, policy=None, untimed_calls=1, is_kept=True)
        job = replace(job, is_audited=False, is_first=False, cold_cache=False)
        if is_simulated := job.device.backend == "opencl":  # Oclgrind's is the only device there
            simulator = replace(job.device, name="opencl:0", identity=SIMULATED, is_gpu=False)
            job = replace(job, device=simulator)
        self._process = self._process or WorkerProcess(job)
        try:
            result = self._process.run(job, lambda _: report(f"{job.variant} under {name}"))
        except VariantError as error:
            self.close()
            self._raise_findings()
            if error.status == "wrong" and not is_simulated:  # a simulator has faults of its own
                raise VariantError("wrong", f"under {name}, {error}") from None
            raise NotCheckedError(f"under {name}, {error}") from None
        self._raise_findings()
        if not self._log.exists():
            raise ToolError(f"{name} wrote no log, so it did not watch the process")
        if not result.can_be_kept:
            self.close()
        return result

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process = None

    def _raise_findings(self) -> None:
        log = self._log.read_text(errors="replace") if self._log.exists() else ""
        name = self._tool.name
        findings = oclgrind_findings(log) if name == "Oclgrind" else cuda_findings(log, name)
        if finding := next(findings, None):
            raise VariantError("failed", f"{name} found: {finding}")
        if failure := tool_failure(log):
            raise ToolError(f"{name} says: {failure}")


@contextmanager
def open_sanitizer(tool: Tool) -> Iterator[Sanitizer]:
    with (
        scratch_folder() as folder,
        closing(Sanitizer(tool, Path(folder, "log"))) as sanitizer,
    ):
        yield sanitizer


def sanitize_job(job: Job, report: Report) -> list[str]:
    """Run the job under each tool of its back end, and name them; or raise `VariantError`."""
    for tool in (tools := TOOLS[job.device.backend]):
        try:
            with open_sanitizer(tool) as sanitizer:
                sanitizer.run(job, report)
        except NotCheckedError as error:
            raise VariantError("failed", f"not checked: {error}") from None
    return [tool.name for tool in tools]
