"""Runs a variant under Nsight Compute, and reads the counters from its report."""

import csv
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from hetbench.devices.launches import Launch
from hetbench.results.failures import Failure
from hetbench.results.grouping import grouped
from hetbench.session.candidate import Candidate
from hetbench.support.errors import HetbenchError
from hetbench.support.files import write_whole
from hetbench.support.scratch import scratch_folder
from hetbench.tools.profile.findings import Counters
from hetbench.worker.commands import CallForProfiler

MAX_LAUNCHES = 50  # each is replayed some twenty times
SECTIONS = ("SpeedOfLight", "ComputeWorkloadAnalysis", "MemoryWorkloadAnalysis", "LaunchStats")
MORE_SECTIONS = ("Occupancy", "WarpStateStats", "SourceCounters")
_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_{}_op_{}.sum"
LOCAL, GLOBAL = ([_SECTORS.format(kind, op) for op in ("ld", "st")] for kind in ("local", "global"))
# A unit's load is the highest of the throughputs whose names begin like this.
UNITS = {
    "memory bandwidth": "gpu__dram_throughput",
    "tensor cores": "sm__pipe_(tensor|tc_)",
    "float64 arithmetic": "sm__pipe_fp64",
    "float32 arithmetic": "sm__pipe_fma_",
    "integer arithmetic": "sm__pipe_alu",
    "special functions": "sm__inst_executed_pipe_xu",
    "L2 cache bandwidth": "lts__throughput",
    "L1 cache and shared memory": "l1tex__",
    "instruction issue": "sm__issue_active",
}
_THROUGHPUT = r"\w*\.avg\.pct_of_peak_sustained_elapsed"
_STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
_NOT_STALLS = ("selected", "not_selected")
_DURATION = "gpu__time_duration.sum"
NO_PERMISSION = (
    "this user may not read the GPU's counters; run as root, or have the nvidia module loaded with "
    "NVreg_RestrictProfilingToAdminUsers=0"
)

Metrics = Mapping[str, float]


class NoCountersError(HetbenchError):
    """The message says why, and what to do."""


def collect(candidate: Candidate, report: Path | None) -> dict[str, Counters]:
    """The counters of one call, by kernel symbol. The report is kept as `report`, if given."""
    if not (program := shutil.which("ncu")):
        raise NoCountersError("ncu is not on PATH; install Nsight Compute, or the CUDA toolkit")
    with scratch_folder() as folder:
        draft, log = folder / "profile.ncu-rep", folder / "log"
        launcher = [
            *(program, "--profile-from-start=off", f"--launch-count={MAX_LAUNCHES}"),
            # By default it would change the GPU's clocks, and empty the cache for each kernel.
            "--clock-control=none",
            f"--cache-control={'all' if candidate.case.cache == 'cold' else 'none'}",
            *(f"--section={name}" for name in (*SECTIONS, *MORE_SECTIONS)),
            f"--metrics={','.join([*LOCAL, *GLOBAL])}",
            *(f"--log-file={log}", f"--export={draft}"),
        ]
        try:
            candidate.observe(CallForProfiler(), launcher)
        except Failure as failure:
            raise NoCountersError(_complaint(log) or f"under Nsight Compute, {failure}") from None
        if not draft.exists():
            raise NoCountersError(_complaint(log) or "Nsight Compute saw no kernel")
        counters = parse(_table_of(program, draft))
        if report:
            with write_whole(report) as stream:
                stream.write(draft.read_bytes())
    return counters


def parse(table: str) -> dict[str, Counters]:
    """The raw page as CSV: a heading, a line of units, and a line for each launch."""
    lines = (line for line in table.splitlines() if line.startswith('"'))
    launches = [row for row in csv.DictReader(lines) if _number(row.get(_DURATION))]
    if not launches:
        raise NoCountersError("the report of Nsight Compute has no kernel's counters")
    by_symbol = grouped(launches, lambda row: row["Kernel Name"])
    return {
        symbol: _counters(symbol, [{k: _number(v) for k, v in row.items() if k} for row in rows])
        for symbol, rows in by_symbol.items()
    }


def _counters(symbol: str, launches: Sequence[Metrics]) -> Counters:
    nanoseconds = sum(launch[_DURATION] for launch in launches)

    def mean(name: str) -> float:
        return sum(launch.get(name, 0) * launch[_DURATION] for launch in launches) / nanoseconds

    def total(names: Sequence[str]) -> float:
        return sum(launch.get(name, 0) for launch in launches for name in names)

    def load(start: str) -> float:
        names = (name for name in launches[0] if re.fullmatch(start + _THROUGHPUT, name))
        return max(map(mean, names), default=0) / 100

    loads = {unit: load(start) for unit, start in UNITS.items()}
    # Integers are multiplied by the heavy half of the float32 unit. Floats use both halves alike.
    multiplying = 2 * (load("sm__pipe_fmaheavy") - loads["float32 arithmetic"])
    loads["integer arithmetic"] = max(loads["integer arithmetic"], multiplying)
    matches = filter(None, map(_STALL.fullmatch, launches[0]))
    stalls = {match[1]: mean(match[0]) for match in matches if match[1] not in _NOT_STALLS}
    longest = max(launches, key=lambda launch: launch[_DURATION])
    sizes = ("grid_size", "block_size", "shared_mem_per_block_static", "registers_per_thread")
    blocks, threads, shared, registers = (int(longest.get(f"launch__{n}", 0)) for n in sizes)
    shared += int(longest.get("launch__shared_mem_per_block_dynamic", 0))
    return Counters(
        launch=Launch(symbol, symbol, blocks, threads, shared, registers),
        launches=len(launches),
        seconds=nanoseconds / 1e9,
        loads=loads,
        bytes_per_second=mean("dram__bytes.sum.per_second"),
        occupancy=mean("sm__warps_active.avg.pct_of_peak_sustained_active") / 100,
        active_threads=mean("smsp__thread_inst_executed_per_inst_executed.ratio"),
        local_share=total(LOCAL) / (total([*LOCAL, *GLOBAL]) or 1),
        local_per_instruction=total(LOCAL) / (total(["smsp__inst_executed.sum"]) or 1),
        stall=max(stalls, key=stalls.__getitem__, default=None),
    )


def _number(text: object) -> float:
    """0 for a metric that this GPU lacks. Whatever the locale, `_table_of` gets English."""
    cleaned = str(text).replace(",", "")
    return float(cleaned) if re.fullmatch(r"\d+(\.\d+)?", cleaned) else 0.0


def _table_of(program: str, report: Path) -> str:
    flags = ("--page=raw", "--csv", "--print-units=base", "--print-kernel-base=mangled")
    command = ["env", "LC_ALL=C", program, f"--import={report}", *flags]
    done = subprocess.run(command, capture_output=True, errors="replace", check=False)
    if done.returncode:
        said = " ".join((done.stdout + done.stderr).split())
        raise NoCountersError(f"Nsight Compute cannot read its own report: {said}")
    return done.stdout


def _complaint(log: Path) -> str | None:
    text = log.read_text(errors="replace") if log.exists() else ""
    if "ERR_NVGPUCTRPERM" in text:
        return NO_PERMISSION
    errors = re.findall(r"^==ERROR== *(.+)", text, re.MULTILINE)
    return f"Nsight Compute says: {' '.join(errors[:2])}" if errors else None
