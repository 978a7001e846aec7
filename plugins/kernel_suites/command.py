"""`bench evaluate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hetbench import InputError, check_writable, show_progress
from kernel_suites import evaluation, report


def evaluate(
    problems: Annotated[
        Path, Argument(help="A KernelBench problem, a definition.json, or a folder of them.")
    ],
    candidates: Annotated[
        Path, Argument(help="A file with ModelNew, a solution.json, or a folder of them.")
    ],
    dtype: Annotated[
        str, Option(metavar="TYPE", help="For KernelBench: float32, float16 or bfloat16.")
    ] = "float32",
    allow_tf32: Annotated[
        bool, Option("--allow-tf32", help="Switch TF32 on for candidates, and accept its errors.")
    ] = False,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="compile|tf32", help="Also give speed-ups over this. Repeatable."),
    ] = None,
    verify_only: Annotated[
        bool, Option("--verify-only", help="Give each candidate's verdict, and time nothing.")
    ] = False,
    quick: Annotated[bool, Option("--quick", help="Take few samples, with no intervals.")] = False,
    processes: Annotated[
        int | None, Option(metavar="N", help="Time each side in this many processes, and not two.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of the inputs.")] = 0,
    timeout: Annotated[
        float, Option(metavar="S", help="Seconds for a candidate to compile, or to answer.")
    ] = evaluation.TIMEOUT_SECONDS,
    device: Annotated[
        str | None, Option(metavar="D", help="Run on this device, such as cuda:1.")
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads on the CPU.")] = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the result file.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Write the scores as a page.")] = None,
    resume: Annotated[
        Path | None, Option(metavar="FILE", help="Continue the run in this result file.")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Judge and score candidates for KernelBench's or SOL-ExecBench's problems.

    Problems and candidates are programs, and run with your rights.
    """
    roots = (problems, candidates)
    inputs = [path for root in roots for path in (root, *root.rglob("*")) if _is_input(path)]
    for path in filter(None, (json or resume, html)):
        check_writable(path, *roots, *inputs)
    if html and html.resolve() in (path.resolve() for path in (json, resume) if path):
        raise InputError("--html must name another file than the result file")
    with show_progress("finding problems") as progress:
        scores = evaluation.evaluate(
            problems,
            candidates,
            dtype=dtype,
            allow_tf32=allow_tf32,
            baselines=baseline or (),
            timeout=timeout,
            progress=progress,
            verify_only=verify_only,
            quick=quick,
            processes=processes,
            seed=seed,
            devices=[device] if device else [],
            threads=threads,
            json=json,
            resume=resume,
            cluster=cluster,
        )
    if html:
        report.write_page(scores, html)
    report.print_scores(scores)
    if scores.run.interrupted:
        raise KeyboardInterrupt
    raise typer.Exit(0 if scores.run.ok else 1)


def _is_input(path: Path) -> bool:
    return (
        path.suffix in (".py", ".jsonl")
        or path.match("definition.json")
        or path.match("solution*.json")
    )
