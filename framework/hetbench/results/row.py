"""The result of one variant on one device with one workload."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

from hetbench.devices.info import device_label
from hetbench.plugin.declarations import Metric
from hetbench.support.errors import unknown

Status = Literal["verified", "wrong", "failed", "skipped"]
SAMPLED = ("upload", "kernel", "download", "total")  # the phases that each sample has
PHASES = ("init", "compile", *SAMPLED)
HELD_EVENTS = "held events"  # the `clock` of a GPU's row
PRECISIONS = ("float32", "float64")  # the ceilings that count floating-point operations


def parse_metric(name: str) -> Metric:
    if name not in get_args(Metric):
        raise unknown("metric", name, get_args(Metric))
    return cast(Metric, name)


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
    metric: Metric = "total"  # the time that throughput, speed-ups and sweeps use

    status: Status
    reason: str | None = None
    warnings: Sequence[str] = ()
    finished: bool = True  # False if interrupted or its Dask worker was lost; --resume repeats it

    seconds: Mapping[str, float | None] | None = None  # medians by phase; None if unknown
    clock: str | None = None  # how `kernel` was measured; None in files from before it was named
    kernels: Mapping[str, float] | None = None  # medians, by kernel name
    peak_device_bytes: int | None = None
    joules_an_item: float | None = None
    l2_bytes: int | None = None
    work_amounts: Mapping[str, float] | None = None  # all declared work, by its ceiling's name
    ceiling_rates: Mapping[str, float] | None = None  # those of its ceilings that were measured
    ceiling: str | None = None  # the one that the row comes nearest, whose unit `work` is in
    work: float | None = None
    ceiling_rate: float | None = None  # work per second, if the ceiling was measured
    interval: tuple[float, float] | None = None  # of the median of `total`, at 95%
    kernel_interval: tuple[float, float] | None = None
    throttled_samples: int | None = None  # left out of `samples`
    inputs: int | None = None  # on which it was verified
    unchecked: Sequence[str] | None = None  # what the gate could not check, and why
    largest_error: float | None = None  # absolute, of a floating-point answer
    tolerance_share: float | None = None  # the most of its tolerance that any element used
    sanitizers: Sequence[str] | None = None  # the tools under which it also ran
    samples: Mapping[str, Sequence[Sequence[float]]] | None = field(default=None, repr=False)

    @property
    def total(self) -> float | None:
        return self.seconds["total"] if self.seconds else None

    @property
    def kernel(self) -> float | None:
        return self.seconds["kernel"] if self.seconds else None

    @property
    def time(self) -> float | None:
        """The median of `metric`, or None if the row is not verified or that time is unknown."""
        return self.seconds[self.metric] if self.seconds else None

    @property
    def time_interval(self) -> tuple[float, float] | None:
        return self.kernel_interval if self.metric == "kernel" else self.interval

    @property
    def time_samples(self) -> Sequence[Sequence[float]]:
        """The samples of `metric`, by process."""
        return (self.samples or {}).get(self.metric, ())

    @property
    def sample_count(self) -> int:
        return sum(map(len, self.samples["total"])) if self.samples else 0

    @property
    def throughput(self) -> float | None:
        """Items per second of `metric`."""
        return self.items / self.time if self.time else None

    @property
    def process_count(self) -> int:
        return len(self.samples["total"]) if self.samples else 0

    @property
    def ceiling_share(self) -> float | None:
        """The declared work per second of `kernel`, as a share of the device's ceiling."""
        if not (self.work and self.kernel and self.ceiling_rate):
            return None
        return self.work / self.kernel / self.ceiling_rate

    @property
    def flops_per_second(self) -> float | None:
        """The declared floating-point operations per second of `kernel`."""
        return self._rate(*PRECISIONS)

    @property
    def bytes_per_second(self) -> float | None:
        return self._rate("copy")

    @property
    def fitted_in_l2(self) -> bool:
        """Whether the declared bytes may have come from a warm L2 cache, and not from memory."""
        declared = self._amounts.get("copy", 0)
        size = min(self.peak_device_bytes or declared, declared)
        return self.cache == "warm" and 0 < size <= (self.l2_bytes or 0)

    @property
    def _amounts(self) -> Mapping[str, float]:
        return self.work_amounts or {self.ceiling or "": self.work or 0}

    def _rate(self, *ceilings: str) -> float | None:
        amount = sum(self._amounts.get(name, 0) for name in ceilings)
        return amount / self.kernel if amount and self.kernel else None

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
        return " ".join([self.workload, *(f"{k}={own[k]}" for k in self.keys_differing(rows))])

    def keys_differing(self, rows: Sequence["Row"]) -> list[str]:
        """The parameters, and "seed", in which one of `rows` of the same workload differs."""
        own = {**self.params, "seed": self.seed}
        others = [
            {**row.params, "seed": row.seed}
            for row in rows
            if (row.plugin, row.workload) == (self.plugin, self.workload)
        ]
        return [key for key in own if any(other.get(key) != own[key] for other in others)]

    def has_same_input(self, other: "Row") -> bool:
        return all(
            getattr(self, key) == getattr(other, key)
            for key in ("plugin", "workload", "params", "input_digest")
        )
