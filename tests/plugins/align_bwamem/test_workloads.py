import dataclasses
import json

import numpy as np
import pytest

from align_bwamem import hooks, workloads
from align_bwamem.index.genome import from_records
from align_bwamem.io.simulate import simulate_reads
from hetbench.sequences import decode, reverse_complement
from hetbench.session.plan import plan_workloads
from in_process import bench_in_process
from read_sets import INPUTS, records_of
from support import assert_refused

COMPARE = ("compare", "--plugin=align_bwamem", "--variant=cpu", "--quick")
REFERENCE = f"-preference={INPUTS / 'ref.fa'}"


def test_the_seed_decides_a_generated_workload():
    small = workloads.WORKLOADS[0]
    small = dataclasses.replace(small, params={**small.params, "genome_length": 50_000})
    digests = [workloads.prepare(dataclasses.replace(small, seed=n)).digest() for n in (0, 0, 1)]
    assert digests[0] == digests[1] != digests[2]
    genome = workloads.generated_index(0, 50_000).genome
    assert len(genome.contigs) > 1
    assert genome.holes


def test_simulated_reads_come_from_both_strands_of_clear_stretches_with_the_asked_errors():
    random = np.random.default_rng(0)
    contigs = random.integers(4, size=(2, 500), dtype=np.uint8)
    contigs[0, 200:210] = 4
    genome = from_records("", records_of(contigs))
    strands = [" ".join(map(decode, c)) for c in (contigs, map(reverse_complement, contigs))]

    def found(*rates):
        reads = simulate_reads(random, genome, 2000, 50, *rates).bases.reshape(-1, 50)
        return [np.mean([decode(read) in strand for read in reads]) for strand in strands]

    assert sum(found(0, 0)) == 1
    assert found(0, 0) == pytest.approx([0.5, 0.5], abs=0.05)
    assert sum(found(0.01, 0)) == pytest.approx(0.99**50, abs=0.04)
    assert sum(found(0, 0.01)) == pytest.approx(0.99**50, abs=0.05)


@pytest.mark.parametrize(
    ("params", "name", "items"),
    [
        ({"genome_length": 30_000, "n_reads": 50}, "small", 50),
        ({"reference": INPUTS / "ref.fa", "n_reads": 40, "read_length": 75}, "simulated", 40),
        ({"reference": INPUTS / "ref.fa", "reads": INPUTS / "ok.fq", "k": 25}, "files", 3),
    ],
)
def test_the_parameters_choose_the_workload(params, name, items):
    (workload,) = plan_workloads(hooks.describe(), [], params, 0)
    assert (workload.name, workloads.prepare(workload).items) == (name, items)


@pytest.mark.parametrize(
    ("arguments", "workload", "items"),
    [
        ([REFERENCE, "-pn_reads=40", "-pstage=extend", "-pO=4,5"], "simulated", 40),
        (["-pgenome_length=30000", "-pn_pairs=50", "-pG=500"], "paired", 100),
        (
            [REFERENCE, *(f"-p{end}={INPUTS / 'ok.fq'}" for end in ("reads", "mates"))],
            "paired_files",
            6,
        ),
    ],
)
def test_the_later_stages_are_compared(tmp_path, arguments, workload, items):
    arguments = (*arguments, "--inputs=1", "--json", tmp_path / "run.json")
    assert bench_in_process(*COMPARE, *arguments).returncode == 0
    (row,) = json.loads((tmp_path / "run.json").read_text())["results"]
    assert (row["workload"], row["items"], row["status"]) == (workload, items, "verified")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([REFERENCE, "-pread_length=9999"], "no 9,999 unambiguous bases"),
        (["-pn_reads=1000000000", "-pread_length=1000000"], "bench align"),
        ([f"-preads={INPUTS / 'ok.fq'}"], "needs -p reference="),
    ],
)
def test_impossible_workloads_are_refused(arguments, cause):
    assert_refused(bench_in_process(*COMPARE, *arguments), cause)
