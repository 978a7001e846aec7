"""The workloads: seeded instances with a planted motif, the user's own FASTA, and the tally."""

from pathlib import Path

import numpy as np

from hetbench import InputError, Parameter, Problem, Workload
from hetbench.sequences import decode, encode
from motif_pb import problem
from motif_pb.fasta import from_fasta
from motif_pb.tally import problem as tally

# The sizes (l, k) and motifs of Nguyen Tan An, Tran Van Lang and Nguyen Gia Khoa, FAIR 2015.
PUBLISHED_MOTIFS = {
    (9, 2): "GTTCAGCGT",
    (12, 3): "CCTGCCAGAAAA",
    (15, 4): "ATCGAGCTTTGACAA",
    (17, 6): "ATTAGAGCGCACATTCT",
    (18, 5): "TGTAAGAATTGTACCTTC",
    (19, 6): "TACATCAGCGGTGGATGTT",
    (21, 6): "GCGCGACGGACTTACGTCTTC",
    (23, 7): "TAATCGTGCTTTGTACCCCCGGA",
    (24, 7): "AATTACTTTCCGATAAAGTGGATC",
    (27, 8): "ACAAAATTTACACCTGGGCTGTTCGCC",
    (28, 9): "TGCCCTGTGCTATCATTCATGTACAGCG",
    (29, 8): "AGCAGGCCTGTGCACGGGGATGAAGTCTC",
    (30, 9): "CTGCCATTGGAAGGAGCATTCGCTGCTACT",
}
DEFAULT_SIZE = (15, 4)


def _planted_workload(name: str, size: tuple[int, int], sequences: int, bases: int) -> Workload:
    params = {"l": size[0], "k": size[1], "sequences": sequences, "bases": bases}
    return Workload(name, {**params, "strands": "forward"}, "a planted motif")


_TABLE5 = {
    size: _planted_workload("{}.{}".format(*size), size, 20, 600) for size in PUBLISHED_MOTIFS
}
WORKLOADS = [
    _TABLE5[DEFAULT_SIZE],
    *(workload for size, workload in _TABLE5.items() if size != DEFAULT_SIZE),
    _planted_workload("large", (12, 3), 100, 1000),
    Workload("fasta", {"strands": "forward"}, "your own sequences", needs=("fasta", "l", "k")),
    # The patterns fill no whole block or vector, and l no whole triplet of the CPU's table.
    Workload(
        "tally",
        {"l": 31, "sequences": 50, "bases": 150, "patterns": 203, "strands": "both"},
        "the distance histograms that rank motifs",
        variants=["reference", "cpu", "cuda", "opencl"],
    ),
]
GROUPS = {"table5": [workload.name for workload in _TABLE5.values()]}
PARAMETERS = [
    Parameter("fasta", Path, "DNA or RNA sequences, plain or compressed"),
    Parameter("l", int, "the motif's length", minimum=1, maximum=problem.MAX_LENGTH),
    Parameter("k", int, "mutations, at most l", minimum=0, maximum=problem.MAX_LENGTH),
    Parameter("strands", str, "the strands that are searched", choices=("forward", "both")),
    Parameter("sequences", int, "sequences to generate", minimum=1, maximum=problem.MAX_SEQUENCES),
    Parameter("bases", int, "bases per sequence", minimum=1, maximum=problem.MAX_BASES),
    Parameter("patterns", int, "patterns to tally", minimum=1, maximum=tally.MAX_PATTERNS),
]


def prepare(workload: Workload) -> Problem:
    params = workload.params
    if "fasta" in params:
        return from_fasta(params["fasta"], params["l"], params["k"], params["strands"])
    length, shape = params["l"], (params["sequences"], params["bases"])
    if shape[0] * shape[1] > problem.MAX_BASES:
        raise InputError(f"sequences × bases is past the limit of {problem.MAX_BASES:,} bases")
    if "patterns" in params:
        return tally.generate(workload.seed, length, *shape, params["patterns"], params["strands"])
    mutations = params["k"]
    problem.check_length_and_mutations(length, mutations)
    if shape[1] < length:
        raise InputError(f"bases must be at least l, which is {length}, not {shape[1]}")
    random = np.random.default_rng([workload.seed, length, mutations])
    published = PUBLISHED_MOTIFS.get((length, mutations))
    motif = encode(published.encode()) if published else random.integers(4, size=length)
    sequences = random.integers(4, size=shape, dtype=np.uint8)
    for sequence in sequences:
        # Redrawing k positions changes at most k bases. With exactly k changes, a chance pattern
        # scores better than the planted motif at (9,2) and (17,6).
        copy = motif.copy()
        copy[random.choice(length, mutations, replace=False)] = random.integers(4, size=mutations)
        offset = random.integers(len(sequence) - length + 1)
        sequence[offset : offset + length] = copy
    info = {"planted": decode(motif)}
    return problem.from_sequences(list(sequences), length, mutations, params["strands"], info)
