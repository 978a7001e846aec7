"""Numbers to three figures, with their units."""

from collections.abc import Sequence

NOTHING = "-"
UNKNOWN = "unknown"


def duration(seconds: float | None) -> str:
    return _scaled(seconds, [(1, " s"), (1e-3, " ms"), (1e-6, " µs")])


def count(number: float | None) -> str:
    return _scaled(number, [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k"), (1, "")])


def giga(rate: float | None) -> str:
    return _scaled(rate, [(1e9, "")])


def energy(joules: float | None) -> str:
    return _scaled(joules, [(1, " J"), (1e-3, " mJ"), (1e-6, " µJ"), (1e-9, " nJ")])


def share(fraction: float | None) -> str:
    if fraction is None:
        return NOTHING
    if fraction < 0.00095:
        return f"{fraction:.2%}"
    return f"{fraction:.1%}" if fraction < 0.0995 else f"{fraction:.0%}"


def small_share(fraction: float | None) -> str:
    if fraction == 0:
        return "0%"
    return "<0.01%" if fraction and fraction < 1e-4 else share(fraction)


def error(size: float | None) -> str:
    if size is None:
        return NOTHING
    return f"{size:.1e}" if size else "0"


def memory(size: float | None) -> str:
    return _scaled(size, [(2**30, " GiB"), (2**20, " MiB"), (2**10, " KiB"), (1, " B")])


def factor(ratio: float | None) -> str:
    return _scaled(ratio, [(1, "×")])


def _scaled(value: float | None, units: Sequence[tuple[float, str]]) -> str:
    if not value:
        return NOTHING
    size, suffix = next((unit for unit in units if value >= 0.9995 * unit[0]), units[-1])
    scaled = value / size
    return f"{scaled:,.0f}{suffix}" if scaled >= 99.95 else f"{scaled:#.3g}{suffix}"
