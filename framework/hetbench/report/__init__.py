"""Runs and diffs as terminal tables, Markdown and an HTML page."""

from collections.abc import Mapping
from pathlib import Path

from hetbench.results.run import Results


def save_report(runs: Mapping[str, Results], path: str | Path) -> None:
    """Write runs, each under its label, as one self-contained HTML page."""
    from hetbench.report.page import write_page  # matplotlib is slow to load

    write_page(runs, path)
