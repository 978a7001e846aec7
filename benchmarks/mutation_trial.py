"""How many one-token faults in kernels does `bench check` catch?

    python benchmarks/mutation_trial.py trial.jsonl [--backend cuda] [--target matmul] [--jobs 4]

Each mutant is checked in a temporary copy and appended to the file, from which a trial resumes.
`--only N` runs one again. An edit to a kernel changes the draw, and so the mutants' numbers.

Read each survivor, since some compute the same answer as the original: `>=` in a maximum, say, or
one more tile that holds only zeros. docs/performance.md says what kinds of true fault survive.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mutants import Mutant, draw

CHALLENGER, SCAFFOLD = "examples/motif_challenger/motif_challenger/", "scaffolded/src/scaffolded/"
MOTIF, ALIGN = "plugins/motif_pb/kernels/", "plugins/align_bwamem/kernels/"
SEARCH = "motif_pb --workload 9.2 --variant {}"
BIT_SLICED = SEARCH + " -p method=bit_sliced"
# PoCL is slow to compile the emulated tensor cores, so these keep one shape: a tile and a half.
TENSOR_CORES = SEARCH + " -p method=tensor_cores -p tile_rows=2 -p l=9 -p sequences=3 -p bases=300"
READS = "align_bwamem --variant {} -p genome_length=50000 -p n_reads=300"
# For each target: its quota, a regular expression for its files, and what follows `--plugin`, with
# {} for the back end. The two kernels that scan in full for each neighbour get fewer bases.
TARGETS = {
    "nbody": (25, "examples/nbody.py", "examples/nbody.py --variant {}"),
    "softmax.h": (30, "examples/kernels/softmax.h", "examples/softmax.py --variant {}"),
    "softmax.c": (12, "examples/kernels/softmax.c", "examples/softmax.py --variant c"),
    "matmul": (30, "examples/kernels/matmul.h", "examples/matmul.py --variant {}"),
    "scaffold": (8, SCAFFOLD + "kernels/kernel.h", SCAFFOLD + "hooks.py --variant {}"),
    "challenger": (
        30,
        CHALLENGER + "neighbours.h",
        CHALLENGER + "hooks.py --workload 9.2 --variant my_{} -p bases=150",
    ),
    "branch": (22, MOTIF + "(branch|near_windows).h", BIT_SLICED),
    "bit_sliced": (14, MOTIF + "(bit_sliced|rows|tables).h", BIT_SLICED),
    "pattern": (12, MOTIF + "pattern.h", SEARCH),
    "paper": (10, MOTIF + "paper.h", SEARCH + "_paper -p bases=150"),
    "histogram": (12, MOTIF + "histogram.h", "motif_pb --workload tally --variant {}"),
    "seeding": (8, ALIGN + "(packed_bases|fm_index|seeding|smem_list).h", READS),
    "chaining": (7, ALIGN + "(chaining|btree|chain_filter|introsort|prefix_sum).h", READS),
    "extension": (10, ALIGN + "(extension|smith_waterman|regions).h", READS + " -p stage=extend"),
    "tensor_cores": (12, MOTIF + "(tensor_cores|warp|words).h", TENSOR_CORES),
}
# Which of these hold, with the arguments above.
CONDITIONS = {
    "#if LENGTH <= 16": True,
    "#if TENSOR_CORES": False,
    "#if !TENSOR_CORES": True,
    "#if ONE_LAUNCH": False,
}
NUMBERS_PER_TARGET = 1000  # mutant 3002 is the third drawn for the fourth target
OUTCOMES = {1: "caught", None: "past the limit", 0: "survived"}  # by exit status
ROOT = Path(__file__).resolve().parent.parent
BENCH = [sys.executable, "-m", "hetbench"]
Record = dict[str, Any]


def own_copy(scratch: Path) -> Path:
    """This thread's copy of the sources. It is reused, as numba compiles anew for each folder."""
    if not (copy := scratch / str(threading.get_ident())).exists():
        for name in ("examples", "plugins"):
            shutil.copytree(ROOT / name, copy / name)
        subprocess.check_output([*BENCH, "new-plugin", "scaffolded"], cwd=copy)
    return copy


def check(args: argparse.Namespace, copy: Path, target: str) -> Record:
    command = [*BENCH, "check", "--plugin", *TARGETS[target][2].format(args.backend).split()]
    command += ["--timeout", str(args.timeout)]
    path = os.pathsep.join([str(copy / "plugins"), *sys.path[1:]])
    env = os.environ | {"PYTHONPATH": path, "HETBENCH_CACHE": str(copy.parent / "cache")}
    start, status = time.monotonic(), None
    try:
        done = subprocess.run(command, cwd=copy, env=env, capture_output=True, timeout=args.limit)
        status, output = done.returncode, (done.stdout + done.stderr).decode(errors="replace")
    except subprocess.TimeoutExpired:
        output = ""
    if status in (-signal.SIGINT, 128 + signal.SIGINT):
        raise KeyboardInterrupt  # an interrupted check has caught nothing
    lines = output.strip().splitlines() if status else []
    failure = next((line for line in lines if line.startswith("failed")), "".join(lines[-1:]))
    outcome = "not compiled" if "does not compile" in output else OUTCOMES.get(status, "error")
    seconds = round(time.monotonic() - start, 1)
    return {"outcome": outcome, "status": status, "seconds": seconds, "failure": failure}


def run_target(
    args: argparse.Namespace, pool: ThreadPoolExecutor, scratch: Path, target: str
) -> list[Record]:
    """The records of the target's mutants that compile, up to its quota."""
    (quota, files, _), copy = TARGETS[target], own_copy(scratch)
    names = (str(path.relative_to(copy)) for path in copy.rglob("*"))
    sources = {name: (copy / name).read_text() for name in names if re.fullmatch(files, name)}
    first = NUMBERS_PER_TARGET * list(TARGETS).index(target)
    drawn = enumerate(draw(sources, CONDITIONS, args.seed)[:NUMBERS_PER_TARGET], first)
    waiting = [pair for pair in drawn if not args.only or pair[0] in args.only]
    earlier = [] if args.only else list(map(json.loads, args.output.read_text().splitlines()))

    def run(number: int, mutant: Mutant) -> Record:
        record = {"number": number, "target": target, "backend": args.backend, **mutant._asdict()}
        if same := [past for past in earlier if record.items() <= past.items()]:
            return dict(same[-1])
        file = own_copy(scratch) / mutant.file
        file.write_text(mutant.applied_to(sources[mutant.file]))
        try:
            record |= check(args, own_copy(scratch), target)
        finally:
            file.write_text(sources[mutant.file])
        with args.output.open("a") as stream:
            stream.write(json.dumps(record) + "\n")
        print(number, target, record["outcome"], file=sys.stderr)
        return record

    # Mutants that do not compile are replaced, until the quota is met.
    records: list[Record] = []
    while batch := waiting[: None if args.only else quota - len(records)]:
        del waiting[: len(batch)]
        results = pool.map(lambda pair: run(*pair), batch)
        records += [record for record in results if record["outcome"] != "not compiled"]
    return records


def print_report(records: list[Record]) -> None:
    columns = [*OUTCOMES.values(), "error"]
    print("| target | mutants |", " | ".join(columns), "|\n|---|--:|" + "--:|" * len(columns))
    for target in [*dict.fromkeys(record["target"] for record in records), "all"]:
        outcomes = [record["outcome"] for record in records if target in (record["target"], "all")]
        cells = [target, len(outcomes), *map(outcomes.count, columns)]
        print("|", " | ".join(map(str, cells)), "|")
    print("\nSurvivors:\n")
    for record in records:
        if record["outcome"] == "survived":
            place = "- {number}, {file}:{line}, {kind}:".format(**record)
            print(f"{place} `{record['before'].strip()}` to `{record['after'].strip()}`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path, help="a file of JSON lines")
    parser.add_argument("--backend", choices=["opencl", "cuda"], default="opencl")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--target", nargs="+", choices=list(TARGETS), default=list(TARGETS))
    parser.add_argument("--only", nargs="+", type=int, help="run these mutants, even if recorded")
    parser.add_argument("--timeout", type=float, default=180, help="that of `bench check`")
    parser.add_argument("--limit", type=float, default=1800, help="seconds for a whole check")
    args = parser.parse_args()
    args.output.touch()
    targets = [target for target in TARGETS if target in args.target]
    if args.only:
        places = {number // NUMBERS_PER_TARGET for number in args.only}
        targets = [target for target in targets if list(TARGETS).index(target) in places]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.jobs) as pool:
        scratch = Path(folder)
        for target in {TARGETS[target][2]: target for target in targets}.values():
            unmutated = pool.submit(lambda t: check(args, own_copy(scratch), t), target).result()
            if unmutated["status"] != 0:
                sys.exit(f"{target} fails with no mutation: {unmutated}")
        records = [record for name in targets for record in run_target(args, pool, scratch, name)]
    print_report(records)


if __name__ == "__main__":
    main()
