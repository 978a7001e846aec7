"""Reads and validates a result file."""

import dataclasses
import json
import math
import re
import warnings
from pathlib import Path
from typing import Any

from hetbench.results.row import PHASES, SAMPLED, Row
from hetbench.results.run import FORMAT, Run
from hetbench.results.statistics import median_of_medians, time_interval
from hetbench.support.errors import InputError, InputWarning

_ROW_FIELDS = {field.name for field in dataclasses.fields(Row)}
_TUPLES = ("interval", "kernel_interval", "warnings", "options_given", "sanitizers", "unchecked")


def load_run(path: str | Path) -> Run:
    """The run in a result file, or `InputError`. Fields that this version lacks are ignored."""
    from hetbench.results import schema  # so that a worker process need not load msgspec

    content, rows = _read(path), []
    for number, fields in enumerate(content["results"], 1):
        place = f"{path}: result {number}"
        is_verified = isinstance(fields, dict) and fields.get("status") == "verified"
        _check(place, fields, schema.VerifiedRow if is_verified else schema.AnyRow)
        _require_finite(place, {name: fields.get(name) for name in ("params", "options")})
        rows.append(row := _row(fields))
        _check_agreement(place, row)
    environment = content.get("environment") or {}
    _check(f"{path}: the environment", environment, schema.Environment)
    _require_finite(f"{path}: the environment", environment)
    _check(f"{path}:", content, schema.Head)
    return Run(rows, environment, bool(content.get("interrupted")))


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


def _check(place: str, value: object, kind: type) -> None:
    import msgspec

    try:
        msgspec.convert(value, kind)
    except UnicodeError:  # msgspec cannot quote or compare a file's name that is not UTF-8
        text = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        _check(place, json.loads(text), kind)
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


def _row(fields: dict[str, Any]) -> Row:
    known = {name: value for name, value in fields.items() if name in _ROW_FIELDS}
    if known.get("device"):
        known.setdefault("device_kind", "cpu" if known["device"] == "cpu" else "gpu")
    known |= {name: tuple(known[name]) for name in _TUPLES if known.get(name) is not None}
    if known["status"] != "verified":
        return dataclasses.replace(Row(**known), seconds=None, samples=None)
    known["seconds"] = {phase: known["seconds"][phase] for phase in PHASES}
    known["samples"] = {phase: own for phase, own in known["samples"].items() if phase in SAMPLED}
    if "kernel_interval" not in known and "kernel" in known["samples"]:
        known["kernel_interval"] = time_interval(known["samples"]["kernel"])
    return Row(**known)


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
