"""One variant on one device with one workload."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["verified", "wrong", "failed", "skipped"]
PHASES = ("init", "compile", "upload", "kernel", "download", "total")


@dataclass(frozen=True, kw_only=True)
class Row:
    """A row of the result file. Only a verified row has `seconds` and the fields after it."""

    plugin: str
    workload: str
    params: Mapping[str, Any]
    seed: int
    items: int
    unit: str
    input_digest: str
    prepare_seconds: float
    summary: str | None = None

    variant: str
    device: str | None = None
    device_name: str | None = None
    device_kind: Literal["cpu", "gpu"] | None = None
    device_id: str | None = None
    threads: int = 1
    cache: str = "warm"

    status: Status
    reason: str | None = None
    warnings: Sequence[str] = ()

    seconds: Mapping[str, float | None] | None = None  # medians, by phase
    kernels: Mapping[str, float] | None = None  # medians, by kernel name
    interval: tuple[float, float] | None = None  # of the median of `total`, at 95%
    samples: Mapping[str, Sequence[Sequence[float]]] | None = field(default=None, repr=False)

    @property
    def total(self) -> float | None:
        return self.seconds["total"] if self.seconds else None

    @property
    def sample_count(self) -> int:
        return sum(map(len, self.samples["total"])) if self.samples else 0

    @property
    def throughput(self) -> float | None:
        """Items a second."""
        return self.items / self.total if self.total else None

    def has_same_input(self, other: "Row") -> bool:
        return all(
            getattr(self, key) == getattr(other, key)
            for key in ("plugin", "workload", "params", "input_digest")
        )
