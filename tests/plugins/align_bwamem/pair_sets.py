"""Paired inputs with their indexes, random options, and the comparison of a command with bwa's."""

import atexit
import functools
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from bwa_agreement import run, write_fastq
from hetbench.sequences import reverse_complement
from in_process import bench_in_process
from read_sets import genome_and_bases, mutate, reads_of, records_of, without_program, write_set
from support import require_program, shared

VALUES = {
    "k": [12, 15, 25], "w": [3, 20, 300], "d": [0, 15], "r": [1.0, 2.5], "y": [0, 3], "c": [4, 60],
    "D": [0.2, 0.9], "W": [4, 6, 30], "s": [0, 2, 100], "G": [0, 30, 120], "N": [0, 2, 5],
    "X": [0, 0.2, 0.8, 1.5], "A": [2, 3], "B": [1, 2, 7, 9], "O": ["0", "3,0", "0,4", "9:2", "1"],
    "E": ["2", "1,3"], "L": ["0", "2,20", "1000000"],
    "U": [0, 5, 60], "T": [0, 15, 55], "m": [0, 1, 3],
    "Q": [0, -1, 20, 120], "h": ["0", "2,7", "10,3", "300"], "K": [3000, 50_000], "t": [1, 3],
    "I": ["380", "350,60", "380,0", "300,80,900", "400,50,700,0", "20"],
    "x": ["pacbio", "ont2d", "intractg"], "R": [r"@RG\tID:a b\tSM:c"], "H": [r"@CO\tone\\two"],
}  # fmt: skip
SWITCHES = "aMYq5SPCVj1"


def random_flags(seed):
    random = np.random.default_rng(seed)
    share = random.choice([0.1, 0.25])
    flags = [
        f"-{name}{random.choice(own)}" for name, own in VALUES.items() if random.random() < share
    ]
    cluster = "".join(switch for switch in SWITCHES if random.random() < 0.2)
    return flags + [f"-{cluster}"] * bool(cluster)


def _folder():
    require_program("bwa")
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def alt_set(seed, pairs):
    folder = _folder()
    run(sys.executable, shared("data/make-alt-set"), folder, seed)
    run("bwa", "index", folder / "ref.fa")
    for path in (files := (folder / "r1.fq", folder / "r2.fq")):
        path.write_text("".join(path.read_text().splitlines(True)[: 4 * pairs]))
    return folder / "ref.fa", *files


@functools.cache
def all_orientations(seed=0, count=300):
    """Each orientation has its own insert size. Many mates are too poor or short to be seeded."""
    random, folder = np.random.default_rng(seed), _folder()
    records, bases = genome_and_bases(random, 60_000)
    ends = []
    for orientation in random.integers(4, size=count):
        size = int(random.normal(350 + 150 * orientation, 25))
        fragment = bases[(start := random.integers(len(bases) - size)) : start + size]
        lengths = random.choice([17, 36, 75, 100, 151, 249, 250, 290], 2)
        pair = [fragment[: lengths[0]].copy(), fragment[-lengths[1] :].copy()]
        for end, read in enumerate(pair):
            changed = random.random(len(read)) < random.choice([0, 0, 0.01, 0.12])
            read[changed] = random.integers(5, size=changed.sum())
            cut, gap = random.integers(len(read)), random.choice([0, 0, 0, 2, 9])
            parts = [
                read[:cut],
                mutate(random, read[:gap], 1),
                read[cut + random.choice([0, 0, 0, 3]) :],
            ]
            read = np.concatenate(parts)
            pair[end] = reverse_complement(read) if orientation >> 1 - end & 1 else read
        ends.append(pair)
    return _write_pairs(folder, records, ends)


@functools.cache
def in_repeats(count=150):
    """Pairs in tandem and dispersed repeats, whose many hits tie, and are patched and rescued."""
    random, folder = np.random.default_rng(0), _folder()

    def draw(size):
        return random.integers(4, size=size, dtype=np.uint8)

    def diverged(bases, rate):
        return np.where(random.random(len(bases)) < rate, draw(len(bases)), bases)

    family, parts = draw(300), []
    for period in (1, 2, 3, 7, 12, 31, 60, 171) * 2:
        parts += [draw(200), diverged(np.resize(draw(period), random.integers(200, 900)), 0.03)]
        parts += [part for _ in range(5) for part in (draw(100), diverged(family, 0.03))]
    bases, ends = np.concatenate(parts), []
    for size in random.normal(330, 40, count).astype(int):
        fragment = bases[(start := random.integers(len(bases) - size)) : start + size]
        pair = []
        for read in (fragment[:120], reverse_complement(fragment)[:120]):
            read, cut = diverged(read, random.choice([0, 0.02, 0.15])), random.integers(120)
            gap = random.choice([0, 0, 4, 25])
            pair.append(np.concatenate([read[:cut], draw(gap), read[cut + max(gap - 2, 0) :]]))
        ends.append(pair)
    return _write_pairs(folder, records_of(np.array_split(bases, 3)), ends)


@functools.cache
def displacing():
    """One pair, for -I400,5 -w3. The first end has two anchors. A part of its mate lies at a proper
    distance from the second, until rescue from the first replaces it with the whole mate."""
    bases = np.random.default_rng(0).integers(4, size=1000, dtype=np.uint8)
    bases[100:180] = bases[180:260]
    bases[140] ^= 1
    mate = np.concatenate([bases[430:500], bases[510:580]])
    mate[80::15] ^= 1  # so that the far part has no seed
    return _write_pairs(
        _folder(), records_of([bases]), [(bases[180:260], reverse_complement(mate))]
    )


def _write_pairs(folder, records, ends):
    files = write_set(folder, records, reads_of([pair[0] for pair in ends]))
    write_fastq(folder / "mates.fq", reads_of([pair[1] for pair in ends]))
    run("bwa", "index", files.reference)
    return *files, folder / "mates.fq"


@functools.cache
def interleaved(files, singleton_share=0.1):
    """One file for -p, in which some reads have lost their mates and some names come thrice."""
    random, (reference, *paths) = np.random.default_rng(0), files
    lines = [path.read_text().splitlines(True) for path in paths]
    records = ["".join(own[n : n + 4]) for n in range(0, len(lines[0]), 4) for own in lines]
    copies = random.choice(
        3, len(records), p=[singleton_share / 2, 1 - singleton_share, singleton_share / 2]
    )
    (path := _folder() / "both.fq").write_text("".join(map(str.__mul__, records, copies.tolist())))
    return reference, path


@functools.cache
def by_bwa(*arguments):
    return without_program(run("bwa", "mem", *arguments))


def assert_as_bwa(*arguments, ours=("--variant=cpu",)):
    done = bench_in_process("align", *ours, *arguments)
    assert done.returncode == 0, done.stderr
    lines, expected = without_program(done.stdout.encode()), by_bwa(*arguments)
    assert (
        next((pair for pair in zip(lines, expected, strict=True) if pair[0] != pair[1]), None)
        is None
    )
    return [line.split(b"\t") for line in lines if not line.startswith(b"@")]
