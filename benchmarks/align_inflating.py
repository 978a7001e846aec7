"""How fast `bench align` can read a gzip or BGZF file, for several numbers of cores."""

import argparse
import os
import time
from pathlib import Path

from align_bwamem.io.inflating import PIECE_BYTES, Cores, open_inflating
from hetbench import usable_cores


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--cores", type=int, nargs="+", default=[1, usable_cores()])
    arguments = parser.parse_args()
    for cores in arguments.cores:
        start, cpu_start, size = time.perf_counter(), cpu_seconds(), 0
        with open_inflating(arguments.file, Cores(cores, uses_gpu=lambda: True)) as stream:
            while piece := stream.raw.read(PIECE_BYTES):
                size += len(piece)
        seconds, cpu = time.perf_counter() - start, cpu_seconds() - cpu_start
        print(f"as on {cores:3} cores: {size / seconds / 1e6:6,.0f} MB/s, {cpu:.2f} CPU seconds")


if __name__ == "__main__":
    main()
