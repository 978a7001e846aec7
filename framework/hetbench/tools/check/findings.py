"""What `check` found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from hetbench.support.files import write_json

Check = Literal[
    "declarations",
    "prepare",
    "reference",
    "verify",
    "variant",
    "values",
    "large input",
    "sanitizer",
]
Outcome = Literal["passed", "failed", "skipped", "warning", "not checked"]


@dataclass(frozen=True)
class Finding:
    """The outcome of one check. If it failed, `message` says what to change."""

    check: Check
    outcome: Outcome
    message: str
    workload: str | None = None
    swept: str = ""  # in a sweep, the values of the parameters that vary, such as "n=5"
    variant: str | None = None
    failure: str | None = None  # its kind, as in a row

    def __str__(self) -> str:
        where = f"{self.workload} {self.swept}".strip() + ": " if self.workload else ""
        return f"{self.outcome:<7} {self.check:<13}{where}{self.message}"


@dataclass(frozen=True, repr=False)
class Conformance:
    """All the findings. It is false if a check failed, and prints as `bench check` does."""

    findings: Sequence[Finding]

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.outcome == "failed"]

    @property
    def ok(self) -> bool:
        return not self.failures

    def save_json(self, path: str | Path) -> None:
        write_json(path, {"ok": self.ok, "findings": list(map(asdict, self.findings))})

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))

    def __repr__(self) -> str:
        """Only the failures, since pytest truncates the repr that it shows."""
        return "\n".join(map(str, self.failures)) or "no check failed"
