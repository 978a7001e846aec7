"""Genomes with reads, each hard in its own way, and a way to run a variant on them."""

import atexit
import functools
import io
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from align_bwamem import hooks, options
from align_bwamem.index.genome import from_records
from align_bwamem.index.store import find_index
from align_bwamem.io.batches import joined
from align_bwamem.io.profile import Profile
from align_bwamem.io.reads import from_letters, read_chunks
from align_bwamem.io.simulate import generate_genome, simulate_reads
from align_bwamem.pipeline.request import AlignRequest
from align_bwamem.pipeline.source import started_batches
from align_bwamem.pipeline.stream import align_all, open_inputs
from align_bwamem.problem import CHAIN, make_problem
from bwa_agreement import write_fastq
from hetbench.devices.discovery import open_device
from hetbench.sequences import Record, decode, encode, reverse_complement
from support import inventory, require, shared

INPUTS = Path(__file__).parent / "inputs"
TUNED = ["cpu", "cuda", "opencl"]
VARIANTS = [*TUNED, "cuda_paper"]
OPTION_SETS = [
    {"D": 0.0},
    {"k": 11, "r": 1.1},
    {"k": 35, "D": 0.9},
    {"y": 0, "c": 7},
    {"y": 1, "w": 3},
    {"y": 400, "c": 1, "r": 9.0},
    {"W": 5},
    {"W": 41, "w": 0},
    {"W": 9, "A": 3, "B": 5, "O": "2,9", "E": "3,1"},
]
SCORING_SETS = [
    {"w": 1},
    {"w": 12, "d": 0},
    {"d": 8, "L": "0,30"},
    {"B": 1, "O": "1", "L": "0", "k": 14},
    {"B": 25, "O": "0,3", "E": "1,2", "w": 4},
    {"B": 9, "O": "1"},  # insertions and deletions meet
    {"A": 2, "B": 3, "O": "9,4", "E": "4,1", "L": "11,2"},
    {"A": 120, "B": 127, "O": "700", "E": "90", "L": "500", "d": 9000},  # past 16 bits
]


class ReadSet(NamedTuple):
    reference: Path
    reads: Path

    def problem(self, stage=CHAIN, **params):
        reads = joined([(chunk,) for chunk in read_chunks(self.reads)])
        return make_problem(find_index(self.reference), reads, options.DEFAULTS | params, stage)


def mutate(random, bases, rate):
    bases = bases.copy()
    changed = random.random(len(bases)) < rate
    bases[changed] = random.integers(5, size=changed.sum())
    return reverse_complement(bases) if random.random() < 0.5 else bases


def records_of(contigs):
    return [Record(f"c{n}", decode(contig).encode(), n) for n, contig in enumerate(contigs)]


def reads_of(sequences):
    return from_letters([b""] * len(sequences), [decode(one).encode() for one in sequences])


def pieces(random, bases, count, length, rate):
    starts = random.integers(len(bases) - length, size=count)
    return [mutate(random, bases[start : start + length], rate) for start in starts]


def repeat_rich(random, count=1500, length=150):
    records = generate_genome(random, 400_000)
    return records, simulate_reads(random, from_records("", records), count, length, 0.01, 0.003)


def tandem(random):
    contigs = []
    for period in (1, 2, 3, 5, 8, 13, 21, 34, 55):
        run = np.resize(random.integers(4, size=period, dtype=np.uint8), 900)
        flank = random.integers(4, size=60, dtype=np.uint8)
        contigs.append(np.concatenate([flank, mutate(random, run, 0.01) % 4, flank[::-1]]))
    return records_of(contigs), reads_of(pieces(random, np.concatenate(contigs), 250, 130, 0.02))


def bridging(random):
    """Short contigs, and reads across their joins and across the middle of the two-strand text."""
    contigs = [
        random.integers(4, size=size, dtype=np.uint8) for size in random.integers(5, 200, 40)
    ]
    forward = np.concatenate(contigs)
    text = np.concatenate([forward, reverse_complement(forward)])
    middle = text[len(forward) - 120 : len(forward) + 120]
    reads = [*pieces(random, text, 400, 100, 0.01), *pieces(random, middle, 50, 100, 0.01)]
    beyond_the_ends = np.concatenate([text[-40:], text[:40]])
    return records_of(contigs), reads_of(
        [*reads, *pieces(random, text, 9, 800, 0.05), beyond_the_ends]
    )


def long(random):
    records, bases = genome_and_bases(random, 200_000)
    reads = [one for rate in (0.01, 0.1, 0.3) for one in pieces(random, bases, 12, 1000, rate)]
    chimeras = [np.concatenate(pieces(random, bases, 20, 50, 0.02)) for _ in range(12)]
    return records, reads_of([*reads, *chimeras, bases[:724], bases[:725]])


def genome_and_bases(random, length):
    records = generate_genome(random, length)
    return records, encode(b"".join(record.letters for record in records))


def chimeric(random):
    """Two to four pieces from anywhere, on either strand."""
    records, bases = genome_and_bases(random, 150_000)
    sizes = (random.integers(25, 130, random.integers(2, 5)) for _ in range(400))
    reads = [[pieces(random, bases, 1, size, 0.02)[0] for size in own] for own in sizes]
    return records, reads_of(list(map(np.concatenate, reads)))


def gapped(random):
    """Gaps and bad stretches of every size, so that bands double and regions are patched."""
    records, bases = genome_and_bases(random, 150_000)
    reads = []
    for _ in range(400):
        place, parts = random.integers(len(bases) - 3000), []
        for size in random.choice([4, 15, 60, 130, 250], random.integers(2, 6)):
            inserted, deleted = random.choice([0, 0, 0, 1, 2, 5, 12, 40, 85, 120], 2)
            parts += [
                bases[place : place + size],
                random.integers(4, size=inserted, dtype=np.uint8),
            ]
            place += size + deleted
        reads.append(mutate(random, np.concatenate(parts), random.choice([0, 0.02, 0.08])))
    return records, reads_of(reads)


GENERATED = {one.__name__: one for one in (repeat_rich, tandem, bridging, long, chimeric, gapped)}
NAMES = ["real", "repeat_rich", "tandem", "bridging", "long"]
ALL_NAMES = ["real", *GENERATED]


def write_set(folder, records, reads):
    made = ReadSet(folder / "reference.fa", folder / "reads.fq")
    made.reference.write_bytes(
        b"".join(b">%s\n%s\n" % (r.header.encode(), r.letters) for r in records)
    )
    write_fastq(made.reads, reads)
    return made


@functools.cache
def read_set(name):
    if name == "real":
        folder = shared("data/align")
        return ReadSet(folder / "GCF_001457635.fna.gz", folder / "ERR1438863_R1.fastq.gz")
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return write_set(folder, *GENERATED[name](np.random.default_rng(list(name.encode()))))


@functools.cache
def device_for(backend):
    require(backend)
    return open_device(inventory().preferred(backend)[0])


def run(name, problem):
    """Set a variant up afresh, and run it on poisoned memory."""
    variant = hooks.describe().variant(name)
    device = device_for(variant.backend)
    state = hooks.setup(
        variant, problem, device, {one.name: one.default for one in variant.options}
    )
    device.end_setup()
    device.begin_sample(0xF7)
    answer = {key: array.copy() for key, array in hooks.run_kernel(problem, device, state).items()}
    device.begin_sample()
    return answer


_expected = {}


def text_of(runner, *request, **settings):
    request, profile, text = AlignRequest(*request, **settings), Profile(), io.BytesIO()
    align_all(
        runner, request, open_inputs(request, started_batches(request, profile), profile), text
    )
    return text.getvalue()


def without_program(sam):
    return [line for line in sam.splitlines() if not line.startswith(b"@PG\t")]


def expected(problem):
    digest = problem.digest()
    if digest not in _expected:
        _expected[digest] = run("reference", problem)
    return _expected[digest]


def assert_matches_reference(variant, problem):
    actual = run(variant, problem)
    assert hooks.verify(problem, expected(problem), actual) is None
