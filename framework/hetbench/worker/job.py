"""What the parent asks of a worker process, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetbench.devices.cupti import Trace
from hetbench.devices.info import DeviceInfo
from hetbench.plugin.old_tree import OldTree
from hetbench.plugin.verifiers import Accuracy
from hetbench.worker.clock import Sample, StartUp
from hetbench.worker.sampling import Policy

ANSWER = "answer.npz"


def input_folder(problem_folder: Path, seed: int) -> Path:
    """The folder with the problem of another seed, and with its `ANSWER`."""
    return problem_folder / f"seed-{seed}"


@dataclass(frozen=True)
class Job:
    """All that a worker process needs to run one variant on one device.

    An origin is a module's name or a `.py` file's path. The variant's origin differs from the
    plugin's if an extension added the variant.
    """

    plugin_origin: str
    plugin_file: Path
    variant_origin: str
    variant_file: Path
    variant: str
    arrays: str | None  # the library whose arrays the variant takes
    options: Mapping[str, Any]
    device: DeviceInfo
    threads: int
    cold_cache: bool
    problem_folder: Path
    answer_file: Path  # the reference's answer
    writes_answer: bool  # this job is the reference, and writes `answer_file` instead of reading it
    timeout: float  # seconds for the set-up, and for each call
    policy: Policy | None  # with None, the job is only verified, in `untimed_calls` calls
    untimed_calls: int = 1
    is_first: bool = True  # of its row, so it also tests `verify` and has CUPTI name the kernels
    is_audited: bool = False  # it ends with the calls of `audit.py`
    other_seeds: Sequence[int] = ()  # of the inputs for those calls
    is_cached: bool = True  # the answer that it writes goes into the cache
    sanitizer: Sequence[str] = ()  # the command that the process runs under
    old_tree: OldTree | None = None  # the revision that it runs in, if not the working tree
    takes_turns: bool = False  # the parent calls for each sample, in place of the policy
    # These are set by `measure/reuse.py`.
    is_kept: bool = False  # the process may get another job
    only_opens: bool = False  # the job's only purpose is to open the device and load libraries
    traced_calls: int = 0  # the job's only purpose is to trace this many calls
    idle_neighbours: int = 0  # this run's other processes that have the GPU open


@dataclass(frozen=True)
class ProcessResult:
    """What one worker process measured. Every one of its calls passed the gate."""

    start_up: StartUp
    warm_up: Sequence[Sample]
    samples: Sequence[Sample]
    peak_bytes: int | None = None  # of device memory
    joules: float | None = None  # the GPU's energy over all `calls`, which took `sampling_seconds`
    calls: int = 0
    sampling_seconds: float = 0.0
    warnings: Sequence[tuple[str, str]] = ()  # each a kind and its text
    inputs: int = 1  # that were verified
    unchecked: Sequence[str] = ()  # what the audit could not check, and why
    accuracy: Accuracy | None = None
    left_out: int = 0  # samples that were taken while the GPU was throttled
    has_settled: bool = True  # False if the times were still falling when the warm-up ended
    traces: Sequence[Trace] = ()
    deferred_traces: int = 0  # calls to trace in another process, since this one is kept
    host_bytes: int = 0  # resident when the sampling ended
    can_be_kept: bool = False
    gpu_used_share: float | None = None  # of its memory, once a kept process has freed its own
    process_seconds: float = 0.0  # the whole job, with any start-up, which the parent fills in
