"""How many one-token faults in kernels does `bench check` catch?

    python benchmarks/mutation_trial.py trial.jsonl [--backend cuda] [--target matmul] [--jobs 4]

Each mutant is checked in a temporary copy and appended to the file, from which a trial resumes.
`--only N` runs one again. An edit to a kernel changes the draw, so these numbers are of commit
9bc0aef, where the trial took 41 minutes on two cores, with the tensor cores emulated. It caught 133
of 135 mutants of the examples and the scaffold, 68 of 82 of motif_pb and 19 of 25 of align_bwamem.

These survivors compute the same answer as the original:

    2000          `>=` in softmax's maximum
    3014          one more tile in matmul, which holds only zeros
    6005          one more step of the search, which is not recorded
    6012          the first neighbour is compared with itself
    7004          a copy to the higher bit planes, which their own first terms overwrite
    7013          another element in the compiler hint KEEP, which is empty on PoCL
    9004          a substitution past the motif's end, which never beats a true neighbour
    10002, 10006  a shift register starts at 1, which is shifted out or masked before its use
    13006         a maximum starts at 1, and every seed's window ends at 1 or later

These show limits of `bench check`. The plugins' own tests catch all but the first four.

    6000, 6018, 10000, 14004  overrun a private array, which the compiler can hide from Oclgrind
    6001, 6016    matter only for a sequence of over 1,024 windows
    11007         runs only for an index with rows past 2^32
    12001         differs only in a prefix sum of over 8,192 counts
    12004, 13000  matter only with -N, or with other scoring options
    12006         is in the comb sort, which runs only when the introsort goes too deep
    14008         differs only with an odd `tile_rows`, and the trial sets 2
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
        if same := [one for one in earlier if record.items() <= one.items()]:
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

    records: list[Record] = []
    while batch := waiting[: None if args.only else quota - len(records)]:
        del waiting[: len(batch)]
        results = pool.map(lambda pair: run(*pair), batch)
        records += [one for one in results if one["outcome"] != "not compiled"]
    return records


def print_report(records: list[Record]) -> None:
    columns = [*OUTCOMES.values(), "error"]
    print("| target | mutants |", " | ".join(columns), "|\n|---|--:|" + "--:|" * len(columns))
    for target in [*dict.fromkeys(one["target"] for one in records), "all"]:
        own = [one["outcome"] for one in records if target in (one["target"], "all")]
        print("|", " | ".join(map(str, [target, len(own), *map(own.count, columns)])), "|")
    print("\nSurvivors:\n")
    for one in (one for one in records if one["outcome"] == "survived"):
        place = "- {number}, {file}:{line}, {kind}:".format(**one)
        print(f"{place} `{one['before'].strip()}` to `{one['after'].strip()}`")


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
    places = {number // NUMBERS_PER_TARGET for number in args.only or ()}
    targets = [t for n, t in enumerate(TARGETS) if t in args.target and n in (places or {n})]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.jobs) as pool:
        scratch = Path(folder)
        for target in {TARGETS[target][2]: target for target in targets}.values():
            unmutated = pool.submit(lambda t: check(args, own_copy(scratch), t), target).result()
            if unmutated["status"] != 0:
                sys.exit(f"{target} fails with no mutation: {unmutated}")
        print_report([one for t in targets for one in run_target(args, pool, scratch, t)])


if __name__ == "__main__":
    main()
