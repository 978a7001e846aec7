"""A run as Python shows it: as text for `print`, and as HTML in a notebook."""

import io

import jinja2

from hetbench.report.sections import sections_of
from hetbench.report.summary import summary_sentences, summary_table
from hetbench.report.terminal import open_console, print_run, summary_rows
from hetbench.results.run import Run


def run_as_text(run: Run) -> str:
    print_run(open_console(text := io.StringIO()), run)
    return "\n".join([text.getvalue().rstrip(), *_warnings(run)])


def run_as_html(run: Run) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    sections = list(sections_of(run))
    rows = summary_rows(run) if sections[1:] else []
    return templates.get_template("notebook.html").render(
        sections=sections,
        warnings=_warnings(run),
        summary=rows and summary_table(rows),
        sentences=rows and summary_sentences(rows),
    )


def _warnings(run: Run) -> list[str]:
    lines = (
        f"warning: {row.variant_label}: {text}" for row in run.results for text in row.warnings
    )
    return list(dict.fromkeys(lines))
