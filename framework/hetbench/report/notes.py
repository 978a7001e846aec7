"""The notes under a workload's tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from hetbench.plugin.declarations import REFERENCE
from hetbench.report.labels import Labels
from hetbench.results.row import Row
from hetbench.results.sweeps import Sweep, sweeps_among


def notes_on(rows: Sequence[Row], labels: Labels) -> list[str]:
    return [
        *_on_rates(rows, labels),
        *_reasons(rows, labels),
        *_on_checks(rows),
        *_on_times(rows),
        *(_best_of(sweep, labels) for sweep in sweeps_among(rows)),
    ]


def _on_rates(rows: Sequence[Row], labels: Labels) -> Iterator[str]:
    rated = [row for row in rows if row.flops_per_second or row.bytes_per_second]
    if any(not row.ceiling_rate and row.variant != REFERENCE for row in rated):
        yield "`bench devices --measure` measures the ceilings that these rates are compared with"
    if places := dict.fromkeys(str(labels.place(row)) for row in rated if row.fitted_in_l2):
        yield (
            f"warning: the data fits in the L2 cache of {' and '.join(places)}, so GB/s may not be "
            "the memory's; use --cache cold, or a larger input"
        )


def _reasons(rows: Sequence[Row], labels: Labels) -> Iterator[str]:
    """Why rows have no time. Rows with the same reason share a note."""
    variants = defaultdict(list)
    for row in rows:
        if row.reason:
            name = f"{row.variant} {row.options_label}".strip()
            if row.device and labels.place(row) != row.device_label:  # the place names a host
                name += f" on {labels.place(row)}"
            variants[row.status, row.reason].append(name)
    for (status, reason), names in variants.items():
        yield f"{', '.join(dict.fromkeys(names))} {status}: {reason}"


def _on_checks(rows: Sequence[Row]) -> Iterator[str]:
    """What the gate left out, and which sanitizers ran."""
    variants = defaultdict(list)
    for row in rows:
        for note in row.unchecked or ():
            variants[note].append(row.variant)
        if row.sanitizers:
            variants[f"nothing found by {', '.join(row.sanitizers)}"].append(row.variant)
    for note, names in variants.items():
        yield f"{', '.join(dict.fromkeys(names))}: {note}"


def _on_times(rows: Sequence[Row]) -> Iterator[str]:
    if any(row.seconds and not row.interval for row in rows):
        yield "a time with no ± has too few samples for one; --processes 3 takes more"
    if any(row.has_unknown_phases and row.clock == "wall" for row in rows):
        yield "unknown: this driver's events give no true times; total is by the wall clock"
    if unknown := [row for row in rows if row.has_unknown_phases and row.clock != "wall"]:
        yield "unknown: the work went through another library; total includes all of it"
        if any((row.seconds or {})["upload"] is None for row in unknown):
            yield "a PyTorch, CuPy or JAX variant gets its phases by declaring `arrays`"


def _best_of(sweep: Sweep, labels: Labels) -> str:
    best = sweep.best
    cache = "" if best.cache == "warm" else f" ({best.cache})"
    places = sorted({str(labels.place(row)) for row in sweep.ranked})
    head = f"best of {best.variant}{cache} on {' and '.join(places)}: {best.options_label}"
    if sweep.margin is None:
        return f"{head}, the only one verified"
    lead = f"{head}; the next, {sweep.ranked[1].options_label}, takes {sweep.margin - 1:.1%} longer"
    lead += f" in {best.metric}"
    if not sweep.interval:
        return f"{lead}, which may be noise: one process gives no interval; use --processes 5"
    low, high = (f"{bound - 1:+.1%}" for bound in sweep.interval)
    lead += f" ({low} to {high} at 95%)"
    if tied := ", ".join(row.options_label for row in sweep.tied):
        return f"{lead}. No clear winner: within the noise of the best: {tied}"
    return lead
