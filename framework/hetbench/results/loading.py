"""Reads and validates a result file."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any, get_args

from hetbench.plugin.declarations import Metric
from hetbench.results.row import PHASES, Row, Status
from hetbench.results.run import FORMAT, Run
from hetbench.results.statistics import time_interval
from hetbench.support.errors import InputError

_ROW_FIELDS = {field.name for field in dataclasses.fields(Row)}
_REQUIRED = {
    "plugin": str,
    "workload": str,
    "variant": str,
    "input_digest": str,
    "params": dict,
    "items": int,
}


def load_run(path: str | Path) -> Run:
    """The run in a result file, or `InputError`. Fields that this version lacks are ignored."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: is cut short, or is not JSON ({error})") from None
    is_ours = isinstance(content, dict) and isinstance(content.get("results"), list)
    if not is_ours or not isinstance(content.get("format"), int):
        raise InputError(f"{path}: is not a result file of `bench compare --json`")
    if content["format"] > FORMAT:
        raise InputError(
            f"{path}: has format {content['format']}, and this hetbench reads up to {FORMAT}; "
            "upgrade hetbench"
        )
    rows = []
    for number, fields in enumerate(content["results"], 1):
        if invalid := _invalid_field(fields):
            raise InputError(f"{path}: result {number} has no valid {invalid!r}")
        rows.append(_row(fields))
    environment = content.get("environment")
    environment = environment if isinstance(environment, dict) else {}
    return Run(rows, environment, bool(content.get("interrupted")))


def _row(fields: dict[str, Any]) -> Row:
    known = {name: value for name, value in fields.items() if name in _ROW_FIELDS}
    if known.get("device"):
        known.setdefault("device_kind", "cpu" if known["device"] == "cpu" else "gpu")
    known |= {
        name: tuple(known[name])
        for name in (
            "interval",
            "kernel_interval",
            "warnings",
            "options_given",
            "sanitizers",
            "unchecked",
        )
        if isinstance(known.get(name), list)
    }
    if known["status"] != "verified":
        known |= {"seconds": None, "samples": None}
    elif "kernel_interval" not in known and "kernel" in known["samples"]:
        known["kernel_interval"] = time_interval(known["samples"]["kernel"])
    return Row(**known)


def _invalid_field(fields: Any) -> str | None:
    """The first field that is missing or malformed."""
    fields = fields if isinstance(fields, dict) else {}
    for name, kind in _REQUIRED.items():
        if not isinstance(fields.get(name), kind):
            return name
    for name in ("host", "device_class"):
        if not isinstance(fields.get(name), str | None):
            return name
    options, given = fields.get("options", {}), fields.get("options_given", [])
    if not isinstance(options, dict) or not isinstance(given, list):
        return "options"
    if not all(isinstance(name, str) and name in options for name in given):
        return "options_given"
    if fields.get("metric", "total") not in get_args(Metric):
        return "metric"
    for name in ("work_amounts", "ceiling_rates"):
        amounts = fields.get(name) or {}
        if not isinstance(amounts, dict) or not _are_times([0, *amounts.values()], least=0):
            return name
    for name in ("inputs", "largest_error", "tolerance_share"):
        if not _are_times([fields.get(name) or 0], least=0):
            return name
    if fields.get("status") not in get_args(Status):
        return "status"
    if fields["status"] != "verified":
        return None
    seconds, samples = fields.get("seconds"), fields.get("samples")
    if not isinstance(seconds, dict) or not _are_times([seconds.get("total")]):
        return "seconds"
    if not all(isinstance(seconds.get(phase, ""), int | float | None) for phase in PHASES):
        return "seconds"
    totals = samples.get("total") if isinstance(samples, dict) else None
    if not (isinstance(totals, list) and totals and all(map(_are_times, totals))):
        return "samples"
    kernels = samples.get("kernel", totals) if isinstance(samples, dict) else None
    is_valid = (
        isinstance(kernels, list) and kernels and all(_are_times(k, least=0) for k in kernels)
    )
    return None if is_valid else "samples"


def _are_times(values: Any, least: float = math.ulp(0)) -> bool:
    is_list = isinstance(values, list) and bool(values)
    return is_list and all(isinstance(n, int | float) and least <= n < math.inf for n in values)
