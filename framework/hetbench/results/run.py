"""A comparison's outcome: its rows, their speed-ups, and the result file."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from hetbench.plugin.declarations import REFERENCE
from hetbench.results.baselines import Baselines
from hetbench.results.diff import Change
from hetbench.results.failures import shortfalls
from hetbench.results.grouping import grouped, input_key
from hetbench.results.row import PHASES, Row, parse_metric
from hetbench.results.statistics import Interval, ratio_interval
from hetbench.results.sweeps import Sweep, sweeps_among
from hetbench.support.files import write_json, write_whole

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
_RESOURCES = ("peak_device_bytes", "joules_an_item", "ceiling_share")
_RATES = ("flops_per_second", "bytes_per_second")
_ERRORS = ("largest_error", "tolerance_share")
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Results:
    """A comparison's rows. `environment` describes the machine and the software."""

    results: Sequence[Row]
    environment: Mapping[str, Any] = field(default_factory=dict)
    interrupted: bool = False
    changes: Sequence[Change] = ()  # from the revision `against`; a result file does not keep them

    @property
    def ok(self) -> bool:
        """Whether the run is finished, everything that ran was right, and enough ran."""
        is_right = all(row.status in ("verified", "skipped") for row in self.results)
        return self.is_finished and is_right and not self.shortfalls

    @property
    def is_finished(self) -> bool:
        return not self.interrupted and all(row.finished for row in self.results)

    @property
    def shortfalls(self) -> list[str]:
        """The skips that fail the run, in words. A failed row speaks for itself."""
        rows, environment = self.results, self.environment
        if self.interrupted or any(row.status not in ("verified", "skipped") for row in rows):
            return []
        outcomes = [(r.variant, None if r.status == "verified" else r.failure or "?") for r in rows]
        only_reference = [REFERENCE] if {row.variant for row in rows} == {REFERENCE} else []
        named = environment.get("named", only_reference)  # older files do not say
        return shortfalls(outcomes, named, environment.get("required", ()))

    def with_metric(self, metric: str) -> Self:
        """The same rows, with throughput, speed-ups and sweeps by `kernel` or by `total`."""
        rows = [msgspec.structs.replace(row, metric=parse_metric(metric)) for row in self.results]
        return dataclasses.replace(self, results=rows)

    def best_cpu(self, row: Row) -> Row | None:
        """The fastest verified row that ran on a CPU with the same input, OpenCL included.

        On a cluster, another host's row counts only if the row's own host did not run that variant
        with those options.
        """
        return self._cpu_rows.of(row)

    def reference(self, row: Row) -> Row | None:
        """The reference's timed row for the same input, from the row's own host if possible."""
        return self._references.of(row)

    def baseline(self, row: Row) -> Row | None:
        """The fastest row of the run's baseline variant, for the same input.

        If it ran on the row's own device with the row's state of the cache, only those rows count.
        """
        rows = self._baseline_rows.get(input_key(row), [])
        alike = [other for other in rows if _conditions(other) == _conditions(row)]
        return min(alike or rows, key=lambda other: other.time or 0, default=None)

    def sweeps(self) -> list[Sweep]:
        """A `Sweep` for each variant that ran with several values of its options."""
        return sweeps_among(self.results)

    @staticmethod
    def speedup(row: Row, baseline: Row | None) -> float | None:
        """The ratio of the two rows' times in the row's `metric`."""
        time = (baseline.seconds or {}).get(row.metric) if baseline else None
        return time / row.time if time and row.time else None

    @staticmethod
    def speedup_interval(row: Row, baseline: Row | None) -> Interval | None:
        """The speed-up's 95% interval. None unless both rows were sampled in several processes."""
        if baseline is row or not (baseline and baseline.samples and row.samples):
            return None
        return ratio_interval(baseline.samples.get(row.metric, ()), row.time_samples)

    def to_frame(self) -> "pd.DataFrame":
        """The rows as a DataFrame, with times in seconds. Only verified rows have times.

        Beside the fields that describe a row, the columns are:

        - each phase, parameter (`param_l`) and option (`option_block`);
        - `total_low`, `total_high`, `kernel_low` and `kernel_high`, the ends of the 95% intervals;
        - `throughput`, `flops_per_second`, `bytes_per_second` and `ceiling_share`;
        - `speedup_over_reference` and `speedup_over_cpu`, each also with `_low` and `_high`;
        - `reference_host` and `best_cpu_host`, the hosts of those baselines.
        """
        import pandas as pd

        options = list(dict.fromkeys(name for row in self.results for name in row.options))
        frame = pd.DataFrame([self._flat(row, options) for row in self.results])
        for name in options:  # whole numbers stay whole beside the rows that lack the option
            frame[f"option_{name}"] = frame[f"option_{name}"].convert_dtypes()
        return frame.astype({name: float for name in frame.columns if _is_measure(name)})

    def to_dict(self) -> dict[str, Any]:
        """The content of the result file."""
        return {
            "format": FORMAT,
            "interrupted": self.interrupted,
            "environment": dict(self.environment),
            "results": [row.to_dict() for row in self.results],
        }

    def save_json(self, path: str | Path) -> None:
        """Write the result file, whole or not at all."""
        write_json(path, self.to_dict())

    def save_csv(self, path: str | Path) -> None:
        """Write `to_frame()`. Text that a spreadsheet would run as a formula gets a leading `'`."""
        frame = self.to_frame()
        texts = {
            name: cells.map(_as_text) for name, cells in frame.items() if cells.dtype.kind == "O"
        }
        text = frame.assign(**texts).to_csv(index=False)
        with write_whole(path) as stream:
            stream.write(text.encode(errors="backslashreplace"))

    @cached_property
    def _cpu_rows(self) -> Baselines:
        return Baselines(row for row in self.results if row.device_kind == "cpu")

    @cached_property
    def _references(self) -> Baselines:
        return Baselines(row for row in self.results if row.variant == REFERENCE)

    @cached_property
    def _baseline_rows(self) -> Mapping[Hashable, list[Row]]:
        name = self.environment.get("baseline")
        return grouped((row for row in self.results if row.variant == name and row.time), input_key)

    def _flat(self, row: Row, options: Sequence[str]) -> dict[str, Any]:
        low, high = row.interval or (None, None)
        kernel_low, kernel_high = row.kernel_interval or (None, None)
        reference, best_cpu = self.reference(row), self.best_cpu(row)
        described = (
            "variant", "device", "device_name", "device_kind", "threads", "cache", "status",
            "reason", "items", "unit", "seed", "input_digest",
        )  # fmt: skip
        return {
            "plugin": row.plugin,
            "workload": row.workload,
            **{f"param_{name}": value for name, value in row.params.items()},
            **{name: getattr(row, name) for name in described},
            **{phase: (row.seconds or {}).get(phase) for phase in PHASES},
            "total_low": low,
            "total_high": high,
            "samples": row.sample_count,
            "processes": row.process_count,
            "throughput": row.throughput,
            **self._speedups("speedup_over_reference", row, reference),
            **self._speedups("speedup_over_cpu", row, best_cpu),
            **{name: getattr(row, name) for name in _RESOURCES},
            "provider": row.provider,
            "host": row.host,
            "reference_host": reference.host if reference and row.time else None,
            "best_cpu_host": best_cpu.host if best_cpu and row.time else None,
            **{f"option_{name}": row.options.get(name) for name in options},
            **{name: getattr(row, name) for name in ("metric", "clock", "ceiling", *_RATES)},
            "kernel_low": kernel_low,
            "kernel_high": kernel_high,
            **{name: getattr(row, name) for name in ("inputs", *_ERRORS, "failure")},
            **self._speedups("speedup_over_baseline", row, self.baseline(row)),
        }

    def _speedups(self, name: str, row: Row, baseline: Row | None) -> dict[str, float | None]:
        low, high = self.speedup_interval(row, baseline) or (None, None)
        return {name: self.speedup(row, baseline), f"{name}_low": low, f"{name}_high": high}


def _conditions(row: Row) -> Hashable:
    return row.host, row.device_id, row.cache


def _is_measure(column: str) -> bool:
    return column in (*PHASES, *_RESOURCES, *_RATES, *_ERRORS) or column.startswith(
        ("total_", "kernel_", "throughput", "speedup_")
    )


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
