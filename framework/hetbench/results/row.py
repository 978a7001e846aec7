"""The result of one variant on one device with one workload."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, cast, get_args

import msgspec
import numpy as np

from hetbench.devices.info import device_label
from hetbench.plugin.declarations import Metric, TensorCeiling
from hetbench.results.failures import Failure, Status
from hetbench.results.statistics import Interval, time_interval
from hetbench.support.errors import unknown
from hetbench.verification.places import ErrorMap

SAMPLED = ("upload", "kernel", "download", "total")  # the phases that each sample has
PHASES = ("init", "compile", *SAMPLED)
HELD_EVENTS = "held events"  # the `clock` of a GPU's row
PRECISIONS = ("float32", "float64", *get_args(TensorCeiling))  # the ceilings of arithmetic
# The result file also holds these properties, for programs that read it without hetbench.
STORED_PROPERTIES = ("ceiling", "work", "ceiling_rate", "interval", "kernel_interval")

# These bounds are far from any true figure, and keep the statistics and charts from overflowing.
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Error = Annotated[float, msgspec.Meta(ge=0)]
Time = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


def parse_metric(name: str) -> Metric:
    if name not in get_args(Metric):
        raise unknown("metric", name, get_args(Metric))
    return cast(Metric, name)


def stored_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """A workload's parameters as JSON values. A path, or whatever else JSON lacks, becomes text."""

    def stored(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        try:
            json.dumps(value, allow_nan=False, sort_keys=True)
        except (TypeError, ValueError):
            return str(value)
        return list(value) if isinstance(value, tuple) else value

    return {name: stored(value) for name, value in params.items()}


class Row(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """A row of the result file. Only a verified row has the fields from `inputs` on.

    Those from `seconds` on are there only if it was also timed.
    """

    plugin: str
    workload: str
    params: Mapping[str, Any]
    seed: int = 0
    items: Count
    unit: str = "items"
    input_digest: str
    prepare_seconds: Amount | None = None
    summary: str | None = None
    inputs_device: str | None = None  # on which they were made and kept, if not in the parent

    variant: str
    provider: str | None = None  # the extension that added the variant
    options: Mapping[str, Any] = {}  # every option's value in this run
    options_given: tuple[str, ...] = ()  # the options that the user set
    precision: str | None = None  # a lower one, that the variant declares
    host: str | None = None
    device: str | None = None
    device_name: str | None = None  # the model
    device_kind: Literal["cpu", "gpu"] | None = None
    device_id: str | None = None
    device_class: str | None = None  # on a cluster: names the interchangeable devices
    threads: Count = 1
    cache: str = "warm"
    metric: Metric = "total"  # the time that throughput, speed-ups and sweeps use

    status: Status
    failure: str | None = None  # the value of a `Kind`; None in files from before there were any
    reason: str | None = None
    warnings: tuple[str, ...] = ()
    finished: bool = True  # if not, `--resume` goes on with it
    second_opinion: str | None = None  # from the hook of that name; a wrong row has it too
    largest_error: Error | None = None  # absolute; a wrong row has it too
    error_map: ErrorMap | None = None  # where a wrong row's errors lie

    inputs: Count | None = None  # on which it was verified
    says_nothing: bool | None = None  # on every input, the answer to another would have passed
    unchecked: tuple[str, ...] | None = None  # what the gate could not check, and why
    tolerance_share: Error | None = None  # the most of its tolerance that any element used
    sanitizers: tuple[str, ...] | None = None  # the tools under which it also ran

    seconds: Mapping[str, Time | None] | None = None  # medians by phase; None if unknown
    clock: str | None = None  # how `kernel` was measured; None in files from before it was named
    kernels: Mapping[str, Time] | None = None  # medians, by kernel name
    peak_device_bytes: Count | None = None
    joules_an_item: Amount | None = None
    l2_bytes: Count | None = None
    work_amounts: Mapping[str, Amount] | None = None  # all declared work, by its ceiling's name
    ceiling_rates: Mapping[str, Amount] | None = None  # those of its ceilings that were measured
    throttled_samples: Count | None = None  # left out of `samples`
    samples: Mapping[str, Sequence[Sequence[Time]]] | None = None  # by phase, and by process
    progress: Mapping[str, Any] | None = None  # an unfinished row's `Evidence`

    def __repr__(self) -> str:
        """Without the thousands of samples."""
        names = (name for name in self.__struct_fields__ if name not in ("samples", "progress"))
        return f"Row({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    def to_dict(self) -> dict[str, Any]:
        """The row as the result file stores it."""
        left_out = [] if self.progress else ["progress"]
        if not self.seconds:
            left_out += ["seconds", "kernels", "interval", "kernel_interval", "samples"]
        names = (*self.__struct_fields__, *STORED_PROPERTIES)
        stored = {name: getattr(self, name) for name in names if name not in left_out}
        return stored | {"error_map": msgspec.to_builtins(self.error_map)}

    def as_failed(self, failure: Failure) -> "Row":
        """A copy of this row with that failure, and without its times."""
        names = self.__struct_fields__
        blank = dict.fromkeys(names[names.index("largest_error") :])
        verdict = {"failure": failure.kind.value, "reason": failure.reason, "warnings": ()}
        return msgspec.structs.replace(self, status=failure.kind.status, **verdict, **blank)

    @property
    def total(self) -> float | None:
        return self.seconds["total"] if self.seconds else None

    @property
    def kernel(self) -> float | None:
        return self.seconds["kernel"] if self.seconds else None

    @cached_property
    def interval(self) -> Interval | None:
        """The 95% interval of the median `total`."""
        return time_interval(self.samples["total"]) if self.samples else None

    @cached_property
    def kernel_interval(self) -> Interval | None:
        samples = (self.samples or {}).get("kernel")
        return time_interval(samples) if samples else None

    @property
    def time(self) -> float | None:
        """The median of `metric`, or None if the row is not verified or that time is unknown."""
        return self.seconds[self.metric] if self.seconds else None

    @property
    def time_interval(self) -> Interval | None:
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
    def ceiling(self) -> str | None:
        """The ceiling that the row comes nearest or, if none was measured, the first declared."""
        work, rates = self.work_amounts or {}, self.ceiling_rates or {}
        seconds = {name: work[name] / rates[name] for name in work if rates.get(name)}
        return max(seconds, key=seconds.__getitem__, default=next(iter(work), None))

    @property
    def work(self) -> float | None:
        return (self.work_amounts or {}).get(self.ceiling or "")

    @property
    def ceiling_rate(self) -> float | None:
        return (self.ceiling_rates or {}).get(self.ceiling or "")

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
        declared = (self.work_amounts or {}).get("copy", 0)
        size = min(self.peak_device_bytes or declared, declared)
        return self.cache == "warm" and 0 < size <= (self.l2_bytes or 0)

    def _rate(self, *ceilings: str) -> float | None:
        amount = sum((self.work_amounts or {}).get(name, 0) for name in ceilings)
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
