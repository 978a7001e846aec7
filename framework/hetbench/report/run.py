"""`Run`: a comparison's results, which show themselves as text and in a notebook."""

import io
from pathlib import Path

from hetbench.results.loading import read_results
from hetbench.results.run import Results


class Run(Results):
    """What `compare` returns.

    It prints as the tables of `bench compare`, and displays as them in a notebook. `ok` is true
    when the command would exit 0, a slowdown under `against` apart.
    """

    def __str__(self) -> str:
        """The tables that `bench compare` prints."""
        from hetbench.report.terminal import open_console, print_run  # rich is slow to load

        print_run(open_console(text := io.StringIO()), self)
        return "\n".join([text.getvalue().rstrip(), *self._remarks()])

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from hetbench.report.sections import sections_of
        from hetbench.report.summary import summary_sentences, summary_table
        from hetbench.report.templates import template
        from hetbench.report.terminal import summary_rows

        sections = list(sections_of(self))
        rows = summary_rows(self) if sections[1:] else []
        html = template("notebook.html").render(
            sections=sections,
            warnings=self._remarks(),
            summary=rows and summary_table(rows),
            sentences=rows and summary_sentences(rows),
        )
        return {"text/plain": str(self), "text/html": html}

    def _remarks(self) -> list[str]:
        warnings = [
            f"warning: {row.variant_label}: {text}" for row in self.results for text in row.warnings
        ]
        errors = [f"error: {text}" for text in self.shortfalls]
        return list(dict.fromkeys(warnings + errors))


def load_run(path: str | Path) -> Run:
    """The run in a result file, or `InputError`."""
    return Run(*read_results(path))
