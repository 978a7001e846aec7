"""The result of one variant on one device with one workload."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hetbench.devices.info import device_label

Status = Literal["verified", "wrong", "failed", "skipped"]
PHASES = ("init", "compile", "upload", "kernel", "download", "total")


@dataclass(frozen=True, kw_only=True)
class Row:
    """A row of the result file. Only a verified row has `seconds` and the fields after it."""

    plugin: str
    workload: str
    params: Mapping[str, Any]
    seed: int = 0
    items: int
    unit: str = "items"
    input_digest: str
    prepare_seconds: float | None = None
    summary: str | None = None

    variant: str
    provider: str | None = None  # the extension that added the variant
    options: Mapping[str, Any] = field(default_factory=dict)  # every option's value in this run
    options_given: Sequence[str] = ()  # the options that the user set
    host: str | None = None
    device: str | None = None
    device_name: str | None = None  # the model
    device_kind: Literal["cpu", "gpu"] | None = None
    device_id: str | None = None
    device_class: str | None = None  # on a cluster: names the interchangeable devices
    threads: int = 1
    cache: str = "warm"

    status: Status
    reason: str | None = None
    warnings: Sequence[str] = ()
    finished: bool = True  # False if interrupted or its Dask worker was lost; --resume repeats it

    seconds: Mapping[str, float | None] | None = None  # medians by phase; None if unknown
    kernels: Mapping[str, float] | None = None  # medians, by kernel name
    peak_device_bytes: int | None = None
    joules_an_item: float | None = None
    ceiling: str | None = None  # the hardware ceiling whose unit `work` is in
    work: float | None = None
    ceiling_rate: float | None = None  # work per second, if the ceiling was measured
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
        """Items per second."""
        return self.items / self.total if self.total else None

    @property
    def process_count(self) -> int:
        return len(self.samples["total"]) if self.samples else 0

    @property
    def ceiling_share(self) -> float | None:
        """The declared work per second of `kernel`, as a share of the device's ceiling."""
        kernel = (self.seconds or {}).get("kernel")
        return (
            self.work / kernel / self.ceiling_rate
            if self.work and kernel and self.ceiling_rate
            else None
        )

    @property
    def options_label(self) -> str:
        return " ".join(f"{name}={self.options[name]}" for name in self.options_given)

    @property
    def variant_label(self) -> str:
        cache = "" if self.cache == "warm" else f"({self.cache})"
        return " ".join(filter(None, (self.variant, self.options_label, cache)))

    @property
    def has_unknown_phases(self) -> bool:
        """Whether some work went through another library, so that no event timed its phases."""
        seconds = self.seconds or {}
        return any(seconds.get(phase, 0) is None for phase in ("upload", "kernel", "download"))

    @property
    def device_label(self) -> str | None:
        return self.device and device_label(self.device, self.device_kind == "gpu")

    def place_label(self, rows: Sequence["Row"]) -> str | None:
        """The device's label, with its host if `rows` come from several hosts."""
        has_other_hosts = any(row.device and row.host not in (None, self.host) for row in rows)
        if self.host and self.device and has_other_hosts:
            return f"{self.host}/{self.device_label}"
        return self.device_label

    def as_failed(self, reason: str) -> "Row":
        """A copy of this row with the status `failed`, and without its times."""
        names = [known.name for known in dataclasses.fields(self)]
        blank: dict[str, Any] = dict.fromkeys(names[names.index("seconds") :])
        return dataclasses.replace(self, status="failed", reason=reason, warnings=(), **blank)

    def workload_label(self, rows: Sequence["Row"]) -> str:
        """The workload's name, with the parameters that differ among `rows` of that name."""
        own = {**self.params, "seed": self.seed}
        others = [
            {**row.params, "seed": row.seed}
            for row in rows
            if (row.plugin, row.workload) == (self.plugin, self.workload)
        ]
        differing = [key for key in own if any(other.get(key) != own[key] for other in others)]
        return " ".join([self.workload, *(f"{key}={own[key]}" for key in differing)])

    def has_same_input(self, other: "Row") -> bool:
        return all(
            getattr(self, key) == getattr(other, key)
            for key in ("plugin", "workload", "params", "input_digest")
        )
