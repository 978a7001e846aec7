"""Reads and validates a result file. msgspec checks each field's type and range."""

import dataclasses
import json
import math
import re
import warnings
from pathlib import Path
from typing import Annotated, Any, Required, TypedDict, TypeVar

import msgspec

from hetbench.devices.info import DeviceInfo
from hetbench.results.row import SAMPLED, Amount, Count, Row, Time
from hetbench.results.run import FORMAT
from hetbench.results.statistics import median_of_medians
from hetbench.results.tuning import Search
from hetbench.support.errors import InputError, InputWarning

_Value = TypeVar("_Value")
_NOT_EMPTY = msgspec.Meta(min_length=1)
_Total = Annotated[float, msgspec.Meta(ge=1e-15, le=1e12)]
_Bound = Annotated[float, msgspec.Meta(ge=0, le=1e200)]
_Times = Annotated[list[Annotated[list[Time], _NOT_EMPTY]], _NOT_EMPTY]


class _Seconds(TypedDict):
    init: Time | None
    compile: Time | None
    upload: Time | None
    kernel: Time | None
    download: Time | None
    total: _Total


class _Samples(TypedDict, total=False):
    upload: _Times
    kernel: _Times
    download: _Times
    total: Required[Annotated[list[Annotated[list[_Total], _NOT_EMPTY]], _NOT_EMPTY]]


class _Timing(msgspec.Struct):
    """What a timed row must have, and the stored properties."""

    seconds: _Seconds
    samples: _Samples
    interval: tuple[_Bound, _Bound] | None = None
    kernel_interval: tuple[_Bound, _Bound] | None = None
    ceiling: str | None = None
    work: Amount | None = None
    ceiling_rate: Amount | None = None


@dataclasses.dataclass(frozen=True)
class _Device(DeviceInfo):
    memory_bytes: Count


class _Host(TypedDict, total=False):
    host: Required[str]
    devices: Required[list[_Device]]
    platform: str
    versions: dict[str, str]


class _Environment(TypedDict, total=False):
    host: str
    devices: list[_Device]
    platform: str
    versions: dict[str, str]
    hosts: list[_Host]
    files: dict[Annotated[str, _NOT_EMPTY], str]
    plugin_folder: Annotated[str, _NOT_EMPTY]
    named: list[str]
    required: list[str]
    refused: list[str]
    resumed: list[str]
    tuning: list[Search]


class _Head(msgspec.Struct):
    interrupted: bool = False


def read_results(path: str | Path) -> tuple[list[Row], dict[str, Any], bool]:
    """The rows, the environment and `interrupted`. Fields that this version lacks are ignored."""
    content = _read(path)
    rows = [_row(f"{path}: result {n}", fields) for n, fields in enumerate(content["results"], 1)]
    environment = content.get("environment") or {}
    _convert(f"{path}: the environment", environment, _Environment)
    _require_finite(f"{path}: the environment", environment)
    return rows, environment, _convert(f"{path}:", content, _Head).interrupted


def _read(path: str | Path) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is cut short, or is not JSON ({error})") from None
    is_ours = isinstance(content, dict) and isinstance(content.get("results"), list)
    if not is_ours or not isinstance(content.get("format"), int):
        raise InputError(
            f"{path}: is not a result file of `bench compare --json`, which has a number as its "
            "'format' and a list as its 'results'"
        )
    if content["format"] > FORMAT:
        raise InputError(
            f"{path}: has format {content['format']}, and this hetbench reads up to {FORMAT}; "
            "upgrade hetbench"
        )
    return dict(content)


def _row(place: str, fields: Any) -> Row:
    timed: dict[str, Any] = {"seconds": None, "samples": None}
    is_verified = isinstance(fields, dict) and fields.get("status") == "verified"
    # A row of `--verify-only` has `inputs`, and no times.
    if is_verified and (fields.keys() & timed.keys() or not fields.get("inputs")):
        timing = _convert(place, fields, _Timing)
        timed = {"seconds": timing.seconds, "samples": timing.samples}
        if timing.ceiling and timing.work is not None and not fields.get("work_amounts"):
            rates = {timing.ceiling: timing.ceiling_rate} if timing.ceiling_rate else {}
            timed |= {"work_amounts": {timing.ceiling: timing.work}, "ceiling_rates": rates}
    row = _convert(place, fields | timed if isinstance(fields, dict) else fields, Row)
    _require_finite(place, {"params": row.params, "options": row.options, "progress": row.progress})
    _check_agreement(place, row)
    if row.device and not row.device_kind:
        return msgspec.structs.replace(row, device_kind="cpu" if row.device == "cpu" else "gpu")
    return row


def _convert(place: str, value: object, kind: type[_Value]) -> _Value:
    try:
        return msgspec.convert(value, kind)
    except UnicodeError:  # msgspec cannot quote or compare a file's name that is not UTF-8
        text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return _convert(place, json.loads(text), kind)
    except msgspec.ValidationError as error:
        field = re.search(r"`\$\.(\w+)", str(error)) or re.search(r"field `(\w+)", str(error))
        fault = f"has no valid {field[1]!r}" if field else "is not valid"
        raise InputError(f"{place} {fault}: {error}") from None


def _require_finite(place: str, fields: dict[str, Any]) -> None:
    """For fields that may hold any JSON. Python reads NaN and Infinity, which JSON lacks."""
    for name, value in fields.items():
        try:
            json.dumps(value, allow_nan=False)
        except ValueError as error:
            raise InputError(f"{place} has no valid {name!r}: {error}") from None


def _check_agreement(place: str, row: Row) -> None:
    """Tables show the medians and `bench diff` judges the samples, so the two must agree."""
    if unknown := [name for name in row.options_given if name not in row.options]:
        raise InputError(f"{place} has no valid 'options_given': 'options' lacks {unknown[0]!r}")
    for phase in SAMPLED:
        stored, samples = (row.seconds or {}).get(phase), (row.samples or {}).get(phase)
        if samples and not math.isclose(stored or 0, median_of_medians(samples), rel_tol=1e-6):
            message = f"{place} is edited or damaged: its {phase!r} is not its samples' median"
            warnings.warn(message, InputWarning, stacklevel=1)
            return
