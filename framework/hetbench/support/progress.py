"""Progress on standard error: a bar on a terminal, and an occasional line anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

# Without a terminal, a line is printed at most this often, so shorter work prints nothing.
LOG_EVERY_SECONDS = 5.0


class Progress:
    """One task's progress. Call it with the work done and, if it is known, the total."""

    def __init__(self, display: "rich.progress.Progress", activity: str) -> None:
        self._display = display
        self._activity = activity
        self._task = display.add_task(activity, total=None)
        self._last_line = time.monotonic()
        self._printed: set[str] = set()

    def __call__(self, done: float, total: float | None, activity: str | None = None) -> None:
        self._activity = activity or self._activity
        self._display.update(self._task, completed=done, total=total, description=self._activity)
        if self._display.disable and time.monotonic() - self._last_line >= LOG_EVERY_SECONDS:
            amount = f"{done / total:.0%}" if total else f"{done:,.0f}"
            line = f"{self._activity}: {amount} done" if done or total else self._activity
            self._print_once(line)

    def _print_once(self, line: str) -> None:
        if line not in self._printed:
            self._display.console.out(line, highlight=False)
            self._printed.add(line)
            self._last_line = time.monotonic()


@contextmanager
def show_progress(activity: str) -> Iterator[Progress]:
    """Show progress on standard error during the block. Call what it yields with the work done and
    the total, and perhaps a new activity.
    """
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,  # drawing competes for a core with what is being timed
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as display:
        yield Progress(display, activity)
