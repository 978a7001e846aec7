"""`Tuning`: the results of `tune`, which show themselves as text."""

import io
from functools import cached_property
from typing import Any

from hetbench.report.run import Run
from hetbench.report.tuning.section import section_of
from hetbench.results.tuning import Search, searches_in
from hetbench.support.errors import InputError


class Tuning(Run):
    """What `tune` returns. Its rows are each search's default and winner, measured afresh."""

    @cached_property
    def searches(self) -> list[Search]:
        return searches_in(self.environment)

    @property
    def options(self) -> dict[str, Any]:
        """The winner's options, if there was one search and it has a winner."""
        if len(self.searches) != 1 or not (winner := self.searches[0].winner):
            raise InputError("this run has no single winner; see the `winner` of its `searches`")
        return dict(winner.options)

    @property
    def ok(self) -> bool:
        """Whether every search has a winner, and found no wrong configuration."""
        is_right = all(search.winner and not search.wrong for search in self.searches)
        return self.is_finished and bool(self.searches) and is_right

    def __str__(self) -> str:
        """What `bench tune` prints."""
        from hetbench.report.terminal import open_console, print_sections  # rich is slow to load

        print_sections(open_console(text := io.StringIO()), list(map(section_of, self.searches)))
        return text.getvalue().rstrip()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self)}
