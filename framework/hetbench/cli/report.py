"""`bench report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hetbench.report import save_report
from hetbench.results.loading import load_run
from hetbench.support.files import check_writable


def command(
    runs: Annotated[list[Path], Argument(metavar="RUN.json...")],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.html")],
) -> None:
    """Write result files as one HTML page that needs no network."""
    check_writable(output, *runs)
    has_plain_names = len({path.name for path in runs}) == len(runs)
    save_report({p.name if has_plain_names else str(p): load_run(p) for p in runs}, output)
