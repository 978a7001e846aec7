"""Checks `bench index` and `bench align` against bwa 0.7.17, on reads simulated from a genome.

Usage: bwa_agreement.py REFERENCE [N_READS [VARIANT]]. It exits 1 on any difference.
"""

import filecmp
import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from align_bwamem.index.files import read_index
from align_bwamem.index.names import index_paths
from align_bwamem.io.simulate import simulate_reads
from align_bwamem.problem import Reads
from hetbench.sequences import decode

_READ = re.compile(rb"=====> Processing read '(.*)' <=====")
_CHAIN = re.compile(rb"\* Found CHAIN\(\d+\): n=\d+; weight=(\d+)")
_SEED = re.compile(rb"\t(\d+);(\d+);(\d+),(\d+)\(")


def run(*command: object) -> bytes:
    return subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout


def bwa_smems(reference: Path, reads: Path, min_length: int = 19) -> bytes:
    return run("bwa", "fastmap", "-l", min_length, reference, reads)


def bwa_chains(reference: Path, reads: Path, *options: str) -> tuple[bytes, list[int]]:
    """The trace of `bwa mem -v 4` as the text of `--format chains`, and each seed's score."""
    # -K makes it one batch. Otherwise a second thread writes SAM into the middle of trace lines.
    command = ["bwa", "mem", "-t1", "-v4", "-K2000000000", *options, str(reference), str(reads)]
    lines, scores, name = [], [], b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as bwa:
        for line in bwa.stdout or ():
            if read := _READ.match(line):
                name = read[1]
            elif chain := _CHAIN.match(line):
                seeds = _SEED.findall(line)
                fields = (b",".join([begin, at, length]) for _, length, begin, at in seeds)
                lines.append(b"\t".join([name, chain[1], *fields]) + b"\n")
                scores += [int(seed[0]) for seed in seeds]
    if bwa.returncode:
        raise subprocess.CalledProcessError(bwa.returncode, command)
    return b"".join(lines), scores


def write_fastq(path: Path, reads: Reads) -> None:
    letters = decode(reads.bases)
    # Neighbouring bases differ in quality, so that wrong clipping or orientation shows in QUAL.
    qualities = np.resize(np.arange(35, 76, dtype=np.uint8), len(letters)).tobytes().decode()
    with path.open("w") as stream:
        for number, (first, end) in enumerate(itertools.pairwise(reads.bounds.tolist())):
            stream.write(f"@r{number}\n{letters[first:end]}\n+\n{qualities[first:end]}\n")


def check(source: Path, count: int, variant: str, folder: Path) -> dict[str, bool]:
    """For each output that is compared, whether it is identical to bwa's."""
    bench = (sys.executable, "-m", "hetbench")
    ours, theirs, reads = folder / f"ours.{source.name}", folder / "bwa", folder / "reads.fq"
    ours.symlink_to(source.resolve())
    run(*bench, "index", ours)
    run("bwa", "index", "-p", theirs, source)
    pairs = zip(index_paths(ours).values(), index_paths(theirs).values(), strict=True)
    outcomes = {"index files": all(filecmp.cmp(*pair, shallow=False) for pair in pairs)}
    genome = read_index(ours).genome
    write_fastq(reads, simulate_reads(np.random.default_rng(0), genome, count, 150, 0.01, 0.001))
    align = (*bench, "align", ours, reads, "--variant", variant, "--format")
    outcomes["smems"] = run(*align, "smems") == bwa_smems(theirs, reads)
    for options in ([], ["-D", "0"]):
        expected, _ = bwa_chains(theirs, reads, *options)
        label = " ".join([f"{expected.count(10):,} chains", *options])
        outcomes[label] = run(*align, "chains", *options) == expected
    return outcomes


def main(reference: str, count: str = "100000", variant: str = "cpu") -> None:
    with tempfile.TemporaryDirectory() as folder:
        outcomes = check(Path(reference), int(count), variant, Path(folder))
    for name, is_same in outcomes.items():
        print(f"{name}: {'identical' if is_same else 'DIFFERENT'}")
    sys.exit(not all(outcomes.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
