"""The types and ranges of a result file's fields. msgspec checks them, and names a bad one."""

import dataclasses
from typing import Annotated, Any, Required, TypedDict

import msgspec
from msgspec import Meta

from hetbench.devices.info import DeviceInfo
from hetbench.results.row import Row

# These bounds are far from any true figure, and keep the statistics and charts from overflowing.
Amount = Annotated[float, Meta(ge=0, le=1e30)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Time = Annotated[float, Meta(ge=0, le=1e12)]
Total = Annotated[float, Meta(ge=1e-15, le=1e12)]
Bound = Annotated[float, Meta(ge=0, le=1e200)]  # of an interval
_NOT_EMPTY = Meta(min_length=1)
_Times = Annotated[list[Annotated[list[Time], _NOT_EMPTY]], _NOT_EMPTY]


class Seconds(TypedDict):
    init: Time | None
    compile: Time | None
    upload: Time | None
    kernel: Time | None
    download: Time | None
    total: Total


class Samples(TypedDict, total=False):
    upload: _Times
    kernel: _Times
    download: _Times
    total: Required[Annotated[list[Annotated[list[Total], _NOT_EMPTY]], _NOT_EMPTY]]


@dataclasses.dataclass(frozen=True)
class _Device(DeviceInfo):
    memory_bytes: Count


class _Machine(TypedDict, total=False):
    platform: str
    versions: dict[str, str]


class _Host(_Machine):
    host: str
    devices: list[_Device]


class Environment(_Machine, total=False):
    host: str
    devices: list[_Device]
    hosts: list[_Host]
    refused: list[str]
    resumed: list[str]


class Head(TypedDict, total=False):
    interrupted: bool


_NARROWER: dict[str, Any] = {
    "items": Count,
    "threads": Count,
    "interval": tuple[Bound, Bound] | None,
    "kernel_interval": tuple[Bound, Bound] | None,
    "seconds": Seconds | None,
    "samples": Samples | None,
    "kernels": dict[str, Time] | None,
    **dict.fromkeys(("work_amounts", "ceiling_rates"), dict[str, Amount] | None),
    **dict.fromkeys(("peak_device_bytes", "l2_bytes", "throttled_samples", "inputs"), Count | None),
    **dict.fromkeys(("prepare_seconds", "joules_an_item", "work", "ceiling_rate"), Amount | None),
    **dict.fromkeys(("largest_error", "tolerance_share"), Annotated[float, Meta(ge=0)] | None),
}


def _row_schema(name: str, **required: Any) -> type:
    """`Row`'s own fields, with the narrower types above."""
    fields: list[Any] = list(required.items())
    for one in (one for one in dataclasses.fields(Row) if one.name not in required):
        is_required = one.default is one.default_factory is dataclasses.MISSING
        fields.append((one.name, _NARROWER.get(one.name, one.type), *[None] * (not is_required)))
    return msgspec.defstruct(name, fields, kw_only=True)


AnyRow = _row_schema("AnyRow")
VerifiedRow = _row_schema("VerifiedRow", seconds=Seconds, samples=Samples)
