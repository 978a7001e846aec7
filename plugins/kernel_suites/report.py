"""The scores as a table on the terminal, and as one self-contained page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hetbench import error_map_html, write_whole
from kernel_suites.scores import THRESHOLDS, Scores
from kernel_suites.suite import REFERENCE

BASELINES = {REFERENCE: "eager", "compile": "torch.compile", "tf32": "TF32"}
WIDTH = 10_000  # so that no cell is ever cut or wrapped


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, str]]) -> "Table":
        """A table of rows that have the same headings, less the columns that are empty."""
        headings = [
            heading for heading in (rows[0] if rows else ()) if any(row[heading] for row in rows)
        ]
        return cls(headings, [[row[heading] for heading in headings] for row in rows])


def print_scores(scores: Scores) -> None:
    import rich.table
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False, width=WIDTH)

    def show(table: Table) -> None:
        shown = rich.table.Table(*table.headings, box=None, pad_edge=False)
        for cells in table.rows:
            shown.add_row(*cells)
        console.print(shown, "")

    show(_verdicts(scores))
    for verdict in scores.verdicts:
        for note in verdict.notes:
            console.out(f"{verdict.row.workload}, {verdict.candidate}: {note}")
    console.out(*_sentences(scores), sep="\n")
    if scores.baselines:
        console.out()
        show(_totals(scores))


def write_page(scores: Scores, path: Path) -> None:
    import jinja2

    loader = jinja2.PackageLoader("kernel_suites", ".")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    page = template.render(
        totals=_totals(scores),
        sentences=_sentences(scores),
        table=_verdicts(scores),
        verdicts=scores.verdicts,
        devices=sorted({row.device_name for row in scores.run.results if row.device_name}),
        environment=scores.run.environment,
        error_map_html=error_map_html,
    )
    with write_whole(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _verdicts(scores: Scores) -> Table:
    rows = []
    for verdict in scores.verdicts:
        row, speedups = verdict.row, verdict.speedups
        cells = {
            "problem": row.workload,
            "candidate": verdict.candidate,
            "verdict": verdict.verdict,
            "failure": verdict.failure,
            "suite's check": row.second_opinion or "",
            "ms": _milliseconds(row.time) if row.time else "",
            **{f"vs {BASELINES[name]}": str(speedups.get(name, "")) for name in scores.baselines},
            "run as": row.summary or "",
        }
        rows.append(cells)
    return Table.of(rows)


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _totals(scores: Scores) -> Table:
    """The scores over each baseline. There is none if nothing was timed."""
    rows = []
    for name in scores.baselines:
        shares = {f"fast_{p}": f"{scores.fast(p, name):.1%}" for p in THRESHOLDS}
        mean = scores.geometric_mean(name)
        rows.append(
            {"over": BASELINES[name], **shares, "geometric mean": f"{mean:.3g}×" if mean else ""}
        )
    return Table.of(rows)


def _sentences(scores: Scores) -> list[str]:
    counts = Counter(verdict.verdict for verdict in scores.verdicts)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    sentences = [f"Verdicts: {verdicts or 'none'}."]
    if count := scores.passed_by_suite_alone:
        sentences.append(f"The suite's check passes {count} of those that are wrong or failed.")
    solved = f"{len(scores.solved())} of {scores.count}"
    sentences.append(f"Problems solved: {solved}, so fast_0 is {scores.fast(0):.1%}.")
    if scores.unanswered:
        sentences.append(f"Problems with no candidate, which count: {len(scores.unanswered)}.")
    if scores.left_out:
        sentences.append(f"Problems left out, as flagged or unjudged: {len(scores.left_out)}.")
    if not scores.run.is_finished:
        sentences.append("The run is unfinished; --resume goes on with its result file.")
    return sentences
