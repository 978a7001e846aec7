"""Why a case has no time: the kinds of failure, and the status that each gives its row.

A row's `failure` is one of these, by its `status`:

- `wrong`: `wrong answer`; or `ignored input`, if the timed call's answer follows none of its
  inputs.
- `failed`, by touching memory that is not its own: `stray write`, `changed input` or `sanitizer
  finding`.
- `failed`, by raising: `compile error`, `out of memory`, `refused input` (an `InputError`) or
  `exception`.
- `failed`, with no answer: `crash`, or `timeout` if it gave none within `--timeout`.
- `failed`, by its declarations: `broken contract`, if it returned no arrays or `verify` accepts
  anything; or `bad option`, if an option is past its limits.
- `failed`, since it could not be judged: `reference failed`, `sanitizer failed` or `lost worker`.
- `skipped`: `no device` or `missing library`; `unsupported`, if it declines this input; or
  `excluded`, if it is declared not to take these options or this workload.
- `unfinished`: `killed`, if someone else's signal ended its process, as when the machine runs out
  of memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from hetbench.plugin.declarations import REFERENCE
from hetbench.support.errors import HetbenchError
from hetbench.verification.places import ErrorMap

Status = Literal["verified", "wrong", "failed", "skipped", "unfinished"]


class Kind(StrEnum):
    """The values of a row's `failure`. The module's docstring describes them."""

    WRONG_ANSWER = "wrong answer"
    IGNORED_INPUT = "ignored input"

    STRAY_WRITE = "stray write"
    CHANGED_INPUT = "changed input"
    BROKEN_CONTRACT = "broken contract"
    COMPILE_ERROR = "compile error"
    OUT_OF_MEMORY = "out of memory"
    REFUSED_INPUT = "refused input"
    EXCEPTION = "exception"
    CRASH = "crash"
    TIMEOUT = "timeout"
    SANITIZER_FINDING = "sanitizer finding"
    SANITIZER_FAILED = "sanitizer failed"
    BAD_OPTION = "bad option"
    REFERENCE_FAILED = "reference failed"
    LOST_WORKER = "lost worker"

    NO_DEVICE = "no device"
    MISSING_LIBRARY = "missing library"
    UNSUPPORTED = "unsupported"
    EXCLUDED = "excluded"

    KILLED = "killed"

    @property
    def status(self) -> Status:
        if self in (Kind.WRONG_ANSWER, Kind.IGNORED_INPUT):
            return "wrong"
        if self in (Kind.NO_DEVICE, Kind.MISSING_LIBRARY, Kind.UNSUPPORTED, Kind.EXCLUDED):
            return "skipped"
        return "unfinished" if self is Kind.KILLED else "failed"

    @property
    def is_final(self) -> bool:
        """Whether it is a verdict on the variant. If not, `--resume` measures the row again."""
        return self not in (Kind.KILLED, Kind.LOST_WORKER)


@dataclass(eq=False)
class Failure(HetbenchError):
    """A variant is not verified. The fields become its row's, and `kind` is its `failure`."""

    kind: Kind
    reason: str
    largest_error: float | None = None
    error_map: ErrorMap | None = None

    def __str__(self) -> str:
        return self.reason

    def after(self, circumstance: str) -> "Failure":
        """The same failure, with these words before its reason."""
        return Failure(self.kind, f"{circumstance}: {self}", self.largest_error, self.error_map)

    def for_dependants(self) -> "Failure":
        """The failure of the rows that cannot be verified, since the reference had this one."""
        kind = Kind.REFERENCE_FAILED if self.kind.is_final else self.kind
        return Failure(kind, f"unverifiable, as the reference failed: {self}")


class ContractError(Failure):
    """The plugin broke the contract, such as by returning no arrays."""

    def __init__(self, reason: str) -> None:
        super().__init__(Kind.BROKEN_CONTRACT, reason)


def shortfalls(
    outcomes: Sequence[tuple[str, str | None]], named: Sequence[str], required: Sequence[str]
) -> list[str]:
    """Why a run proves too little, even if nothing in it failed.

    Each outcome is a variant's name and its kind of failure, or None if it was verified.
    """
    verified, found = {variant for variant, kind in outcomes if not kind}, []
    for variant, kind in outcomes:
        if kind == Kind.MISSING_LIBRARY and variant in named:
            found.append(f"{variant} was named, and lacks its library")
        elif kind and kind != Kind.EXCLUDED and variant in required:
            found.append(f"{variant} is required, and was not verified: {kind}")
    found = found or [
        f"{name} is required, and never ran" for name in required if name not in verified
    ]
    if verified <= {REFERENCE} and list(named) != [REFERENCE]:
        found.append("no variant but the reference was verified")
    return list(dict.fromkeys(found))
