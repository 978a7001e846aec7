"""align_bwamem's `cpu` variant against libbwa, on one thread and the same simulated reads.

Usage: libbwa_speed.py REFERENCE [N_READS]. It needs a C compiler, libbwa-dev and zlib1g-dev.
"""

import dataclasses
import subprocess
import sys
import tempfile
from pathlib import Path

import hetbench
from align_bwamem import workloads
from align_bwamem.index.files import write_index
from align_bwamem.index.store import find_index


def time_libbwa(reference: Path, count: int, folder: Path) -> tuple[float, int]:
    """The seconds that libbwa takes to seed, chain and filter, and the number of chains kept."""
    simulated = next(one for one in workloads.WORKLOADS if one.name == "simulated")
    params = {**simulated.params, "reference": reference, "n_reads": count}
    problem = workloads.prepare(dataclasses.replace(simulated, params=params))
    write_index(find_index(reference), folder / "index")
    source, program = Path(__file__).with_name("libbwa_chains.c"), folder / "libbwa_chains"
    subprocess.run(["cc", "-O2", source, "-o", program, "-lbwa", "-lz", "-lm"], check=True)
    command = [str(program), str(folder / "index"), str(params["read_length"])]
    seconds, chains = subprocess.check_output(command, input=problem.arrays["bases"].data).split()
    return float(seconds), int(chains)


def main(reference: str, count: str = "1000000") -> None:
    params = {"reference": reference, "n_reads": count}
    (row,) = hetbench.compare(
        "align_bwamem", params=params, variants=["cpu"], threads=1, processes=1
    ).results
    if not row.total:
        sys.exit(f"cpu {row.status}: {row.reason}")
    with tempfile.TemporaryDirectory() as folder:
        seconds, chains = time_libbwa(Path(reference), int(count), Path(folder))
    if f" {chains:,} chains" not in (row.summary or ""):
        sys.exit(f"libbwa kept {chains:,} chains, but here {row.summary}")
    print(f"libbwa  {row.items / seconds:9,.0f} reads/s")
    print(f"cpu     {row.items / row.total:9,.0f} reads/s  {seconds / row.total:.1f} times libbwa")


if __name__ == "__main__":
    main(*sys.argv[1:])
