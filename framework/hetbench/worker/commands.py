"""The commands that a worker process takes, each with the type of its reply.

A worker gets `Open`, then `SetUp`, and then any of the others. A command that fails is answered
with a `Failure`. Every call of the variant on a saved problem is verified.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from hetbench.devices.info import DeviceInfo
from hetbench.devices.launches import Launches
from hetbench.plugin.old_tree import OldTree
from hetbench.plugin.registry import Code
from hetbench.verification.comparisons import Accuracy
from hetbench.verification.rounding import Precision, Varied
from hetbench.verification.tolerance import Shortcut
from hetbench.worker.resident.recipe import Outline
from hetbench.worker.sampling import Policy

HEARTBEAT = "a step has ended"  # sent before a reply, to restart the timeout
ANSWER = "answer.npz"  # the reference's, in the folder of a saved problem
CALIBRATION = "calibration.npz"  # beside it, once an answer has needed one
Reply = TypeVar("Reply")


class ProcessResult(msgspec.Struct, kw_only=True):
    """What one worker process measured. Times are in seconds."""

    init: float
    compile: float
    samples: dict[str, list[float]]  # by phase, without the phases that are unknown
    kernels: dict[str, float] = {}  # medians, by kernel name
    clock: str = "wall"
    accuracy: Accuracy | None = None
    receipt: str | None = None  # as in `Gate`
    peak_bytes: int | None = None  # of device memory
    gpu_used_share: float | None = None  # of the card's memory, by all processes
    joules: float | None = None  # the GPU's energy over all `calls`, which took `calling_seconds`
    calls: int = 0
    calling_seconds: float = 0.0
    left_out: int = 0  # samples that were taken while the GPU was throttled
    throttled: int = 0  # such samples that were kept, for want of others
    late: int = 0  # samples whose `kernel` may include host time
    has_settled: bool = True  # False if the times were still falling when the warm-up ended
    warnings: dict[str, str] = {}  # by topic


class AuditResult(msgspec.Struct):
    inputs: int = 1  # that were verified
    accuracy: Accuracy | None = None
    unchecked: list[str] = []  # what could not be checked, and why
    warnings: dict[str, str] = {}  # by topic
    shortcuts: list[Shortcut] = []  # that `verify` accepts on this input
    precision: Precision | None = None  # a lower one than the answer's, that its errors suggest


class NeedsCalibration(NamedTuple):
    """Sent before a reply. The worker waits while the parent has the reference `Calibrate`."""

    folder: Path


class Opinion(NamedTuple):
    """Sent before a reply, since that may be a failure: what `second_opinion` returned."""

    text: str


class Usage(NamedTuple):
    files: set[Path]  # imported, loaded or compiled. An installed package counts as one path
    libraries: list[str]  # the modules that the fork server could import for later workers


class Command(Generic[Reply]):
    pass


@dataclass(frozen=True)
class Open(Command[None]):
    """Open a device and an array library. No code of the plugin runs yet.

    A reference's worker gets a second one if it is handed over to a variant.
    """

    code: Code
    device: DeviceInfo
    threads: int
    old_tree: OldTree | None = None  # the revision to run in, if not the working tree
    is_sanitized: bool = False  # a sanitizer must see true sizes, so there is no poison or guard
    home: DeviceInfo | None = None  # on which a plugin with `arrays` makes its inputs
    patience: float = math.inf  # seconds for each of its replies, if below the session's timeout

    @property
    def devices(self) -> list[DeviceInfo]:
        return [self.device, self.home] if self.home else [self.device]


@dataclass(frozen=True)
class Prepare(Command[Outline]):
    """In place of `SetUp`: make the problem whose `Recipe` is in `folder`, and free it again.

    With `describes`, the hooks `summarize` and `work` are called, and with `answers` the reference.
    """

    folder: Path
    describes: bool = False
    answers: bool = False


@dataclass(frozen=True)
class SetUp(Command[float]):
    """Set the variant up for the problem in `folder`, and call it. The reply is that call's time.

    If the folder has no answer yet, the variant is the reference, and its first answer is saved.
    """

    folder: Path
    options: Mapping[str, Any]
    is_cold: bool = False  # the GPU's cache is emptied before each call
    is_audited: bool = False  # an `Audit` will follow
    tests_verify: bool = False  # the plugin's `verify` is first shown wrong answers
    varied: Varied | None = None
    receipt: str | None = None  # as in `Gate`, of an answer that an earlier process has verified


@dataclass(frozen=True)
class Calibrate(Command[None]):
    """In place of `SetUp`, for the reference: save the `CALIBRATION` of the problem in `folder`."""

    folder: Path
    widths: tuple[int | None, ...]


@dataclass(frozen=True)
class Repeat(Command[None]):
    """Call the variant, untimed, once with each of the other poisons."""


@dataclass(frozen=True)
class TakeSamples(Command[None]):
    policy: Policy
    neighbours: int  # the session's other processes that have the GPU open


@dataclass(frozen=True)
class TakeTurn(Command[None]):
    """Take one sample, as the mean of a few milliseconds of calls."""

    neighbours: int
    core: int | None  # on which the turn starts


@dataclass(frozen=True)
class Summarize(Command[ProcessResult]):
    """End the sampling. With `names_kernels`, CUPTI finds the names of a library's kernels."""

    names_kernels: bool


@dataclass(frozen=True)
class DescribeLaunches(Command[Launches]):
    """Make one call, and say what it launched."""


@dataclass(frozen=True)
class CallForProfiler(Command[None]):
    """Make one call, with the profiler that started this process switched on."""


@dataclass(frozen=True)
class ListUsage(Command[Usage]):
    pass


@dataclass(frozen=True)
class Audit(Command[AuditResult]):
    """Call the variant with other memory. `other` is an input whose answer `verify` must refuse."""

    other: Path | None


@dataclass(frozen=True)
class FindShortcuts(Command[AuditResult]):
    """Only that part of `Audit`."""

    other: Path | None


@dataclass(frozen=True)
class TryInput(Command[AuditResult]):
    """Call the variant on the problem in `folder`, with its state or one for `set_up_for`."""

    folder: Path
    set_up_for: Path | None = None


@dataclass(frozen=True)
class TryCorruptions(Command[list[str | None]]):
    """Show `verify` wrong answers. The reply has, for each, what it did amiss, if anything."""


@dataclass(frozen=True)
class TryAltered(Command[bool]):
    """Say whether altering any array of the input alters the variant's answer."""
