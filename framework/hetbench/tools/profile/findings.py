"""`Profile`: what `bench profile` found, and its tables."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from hetbench.devices.launches import Launch, Occupancy
from hetbench.report import units
from hetbench.report.sections import Grid, Section
from hetbench.results.row import Row
from hetbench.support.files import write_json

MAX_KERNELS = 12  # in the table
MAX_COUNTED = 3  # kernels whose counters are shown side by side
MAX_NAME = 48
NEGLIGIBLE = 0.02  # a lower load is not shown


class Counters(msgspec.Struct):
    """From Nsight Compute, over all of a kernel's launches."""

    launch: Launch  # the longest
    launches: int
    seconds: float
    loads: dict[str, float]  # each unit's share of its peak
    bytes_per_second: float  # to and from device memory
    occupancy: float  # as achieved
    active_threads: float  # of a warp, in an instruction
    local_share: float  # of the traffic to global and local memory
    local_per_instruction: float  # in sectors
    stall: str | None  # the commonest reason for a warp to wait, by NVIDIA's name


class Kernel(msgspec.Struct):
    name: str
    seconds: float  # of all its launches in a call
    share: float  # of all the kernels' time
    launches: int | None = None
    launch: Launch | None = None  # the largest
    occupancy: Occupancy | None = None  # the most that its resources allow
    counters: Counters | None = None


class Limit(NamedTuple):
    name: str  # such as "memory bandwidth"
    sentence: str


class Profile(msgspec.Struct):
    """What `profile` returns. Only a verified variant has more than its `row`."""

    row: Row
    kernels: list[Kernel] = []  # the slowest first
    limit: Limit | None = None
    missing: list[str] = []  # what could not be shown, and why
    report: str | None = None  # the file of Nsight Compute

    def __str__(self) -> str:
        """What `bench profile` prints."""
        from hetbench.report.terminal import open_console, print_sections  # rich is slow to load

        print_sections(open_console(text := io.StringIO()), [section_of(self)])
        return text.getvalue().rstrip()

    def save_json(self, path: str | Path) -> None:
        content = _plain(self) | {"row": self.row.to_dict()}  # type: ignore[operator]
        write_json(path, content)


def _plain(value: object) -> object:
    """JSON values, with the names of every record's fields."""
    if isinstance(value, msgspec.Struct):
        return {name: _plain(field) for name, field in msgspec.structs.asdict(value).items()}
    if hasattr(value, "_asdict"):
        return value._asdict()
    return list(map(_plain, value)) if isinstance(value, list) else value


def section_of(profile: Profile) -> Section:
    row = profile.row
    phases = ("kernel", "upload", "download", "total")
    seconds = row.seconds or {}
    known = filter(seconds.get, phases)
    times = "".join(f", {phase} {units.duration(seconds[phase])}" for phase in known)
    lines = [
        " ".join(f"{key}={value}" for key, value in row.params.items()),
        f"{row.variant_label} on {row.device_name}: {row.status}{times}",
    ]
    grids = [grid for grid in (_kernels(profile), _rates(row), _counters(profile)) if grid.rows]
    return Section(f"{row.plugin} {row.workload}", lines, grids, list(_notes(profile)), [row])


def _notes(profile: Profile) -> Iterator[str]:
    if len(profile.kernels) > MAX_KERNELS:
        yield f"{len(profile.kernels) - MAX_KERNELS:,} shorter kernels are left out."
    yield from (f"Missing: {text}." for text in profile.missing)
    if profile.report:
        yield f"Open {profile.report} with ncu-ui for all the counters."
    yield profile.limit.sentence if profile.limit else str(profile.row.reason)


def _kernels(profile: Profile) -> Grid:
    rows = []
    for kernel in profile.kernels[:MAX_KERNELS]:
        cells = {"kernel": _short(kernel.name), "time": units.duration(kernel.seconds)}
        cells["share"] = units.share(kernel.share)
        if launch := kernel.launch:
            cells |= {
                "launches": f"{kernel.launches:,}",
                "grid": f"{launch.blocks:,} × {launch.threads}",
            }
            if launch.registers is not None:
                cells["registers"] = str(launch.registers)
            if launch.local_bytes is not None:
                heading = "private" if launch.registers is None else "spills"
                cells[heading] = _bytes(launch.local_bytes)
            cells["shared"] = _bytes(launch.shared_bytes)
        if occupancy := kernel.occupancy:
            cause = f" ({occupancy.limit.removeprefix('its ')})" if occupancy.share < 1 else ""
            cells["occupancy"] = units.share(occupancy.share) + cause
        rows.append(cells)
    headings = list(dict.fromkeys(heading for cells in rows for heading in cells))
    lines = [[cells.get(heading, units.NOTHING) for heading in headings] for cells in rows]
    return Grid(headings[:1], headings[1:], lines)


def _rates(row: Row) -> Grid:
    lines = []
    for name, amount in (row.work_amounts or {}).items() if row.kernel else ():
        rate, ceiling = amount / (row.kernel or 1), (row.ceiling_rates or {}).get(name)
        share = units.share(rate / ceiling if ceiling else None)
        label = "memory" if name == "copy" else name
        lines.append([label, units.count(rate), units.count(ceiling), share])
    return Grid(["declared work"], ["per second", "ceiling", "share"], lines)


def _counters(profile: Profile) -> Grid:
    kernels = [kernel for kernel in profile.kernels[:MAX_COUNTED] if kernel.counters]
    counted = [kernel.counters for kernel in kernels if kernel.counters]
    if not counted:
        return Grid([], [], [])
    columns = [
        {**each.loads, "traffic to local memory": each.local_share, "occupancy": each.occupancy}
        for each in counted
    ]
    lines = [
        [name, *(units.share(column[name]) for column in columns)]
        for name in columns[0]
        if any(column[name] >= NEGLIGIBLE for column in columns)
    ]
    lines += [
        ["active threads of a warp", *(f"{each.active_threads:.1f}" for each in counted)],
        ["memory bytes per second", *(units.count(each.bytes_per_second) for each in counted)],
    ]
    return Grid(["counter"], [_short(kernel.name) for kernel in kernels], lines)


def _bytes(size: int) -> str:
    return f"{size} B" if size < 1024 else units.memory(size)


def _short(name: str) -> str:
    return name if len(name) <= MAX_NAME else f"...{name[3 - MAX_NAME :]}"
