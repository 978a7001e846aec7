"""The scores as a table on the terminal, and as one self-contained page."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

from hetbench import write_whole
from kernel_suites.scores import THRESHOLDS, Scores
from kernel_suites.suite import REFERENCE

BASELINES = {REFERENCE: "eager", "compile": "torch.compile", "tf32": "TF32"}
WIDTH = 10_000  # so that no cell is ever cut or wrapped


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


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
    for own in scores.verdicts:
        for note in own.notes:
            console.out(f"{own.row.workload}, {own.candidate}: {note}")
    console.out(*_sentences(scores), sep="\n")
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
    )
    with write_whole(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _verdicts(scores: Scores) -> Table:
    headings = ["problem", "candidate", "verdict", "failure", "suite's check"]
    headings += (
        ["ms", *(f"vs {BASELINES[name]}" for name in scores.baselines)] if scores.baselines else []
    )
    rows = []
    for own in scores.verdicts:
        row = own.row
        cells = [row.workload, own.candidate, own.verdict, own.failure, row.second_opinion or ""]
        cells += [f"{row.time * 1e3:.3g}" if row.time else ""] if scores.baselines else []
        cells += [str(own.speedups.get(name, "")) for name in scores.baselines]
        rows.append([*cells, row.summary or ""])
    return Table([*headings, "run as"], rows)


def _totals(scores: Scores) -> Table:
    if not scores.baselines:
        return Table(["fast_0"], [[f"{scores.fast(0):.1%}"]])
    rows = []
    for name in scores.baselines:
        shares, mean = (
            (f"{scores.fast(p, name):.1%}" for p in THRESHOLDS),
            scores.geometric_mean(name),
        )
        rows.append([BASELINES[name], *shares, f"{mean:.3g}×" if mean else ""])
    return Table(["over", *(f"fast_{p}" for p in THRESHOLDS), "geometric mean"], rows)


def _sentences(scores: Scores) -> list[str]:
    counts = Counter(own.verdict for own in scores.verdicts)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    sentences = [f"Verdicts: {verdicts or 'none'}."]
    if count := scores.passed_by_suite_alone:
        sentences.append(f"The suite's check passes {count} of those that are wrong or failed.")
    sentences.append(f"Problems solved: {len(scores.solved())} of {scores.count}.")
    if scores.unanswered:
        sentences.append(f"Problems with no candidate, which count: {len(scores.unanswered)}.")
    if scores.left_out:
        sentences.append(f"Problems left out, as flagged or unjudged: {len(scores.left_out)}.")
    if not scores.run.is_finished:
        sentences.append("The run is unfinished; --resume goes on with its result file.")
    return sentences
