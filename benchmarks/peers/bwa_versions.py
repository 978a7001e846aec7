"""Compares `bench align --bwa-version` with a bwa program, line by line, under several options.

Usage: bwa_versions.py BWA REFERENCE READS [MATES], with an index beside the reference.
"""

import itertools
import re
import subprocess
import sys

from bwa_agreement import run

OPTION_SETS = [
    "",
    "-u",
    "-u -z 0.5 -h 20",
    "-z 1 -5SP",
    "-u -z 0 -Q 0 -M -Y",
    "-u -a -T 10",
    r"-u -A 2 -U 5 -q -j -H @HD\tVN:1.6 -R @RG\tID:a -V",
]


def lines_of(*command: str) -> list[bytes]:
    return [line for line in run(*command).splitlines() if not line.startswith(b"@PG\t")]


def main() -> None:
    bwa, *files = sys.argv[1:]
    usage = subprocess.run([bwa], capture_output=True, text=True, check=False).stderr
    version = re.findall(r"Version: ([\d.]+)", usage)[0]
    ours, differing = (sys.executable, "-m", "hetbench", "align", f"--bwa-version={version}"), 0
    for options in OPTION_SETS:
        theirs = lines_of(bwa, "mem", *options.split(), *files)
        pairs = itertools.zip_longest(theirs, lines_of(*ours, *options.split(), *files))
        differing += (count := sum(one != other for one, other in pairs))
        print(f"{count:,} of {len(theirs):,} lines differ from those of bwa {version} {options}")
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
