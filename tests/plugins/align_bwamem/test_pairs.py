"""Paired reads, ALT contigs and all of bwa's options, against the bwa program."""

import numpy as np
import pytest

from align_bwamem import options
from align_bwamem.index.build import build_index
from align_bwamem.index.genome import from_records
from align_bwamem.io import fastq
from align_bwamem.io.pairs import find_layout
from align_bwamem.postprocess import paired_passes, sam_records
from align_bwamem.sam_problem import make_sam_problem
from align_bwamem.sam_settings import SamSettings
from hetbench.jit import jit
from in_process import bench_in_process
from pair_sets import (
    all_orientations,
    alt_set,
    assert_as_bwa,
    by_bwa,
    in_repeats,
    interleaved,
    random_flags,
)
from read_sets import (
    TUNED,
    VARIANTS,
    assert_matches_reference,
    mutate,
    read_set,
    reads_of,
    records_of,
    without_program,
)
from support import require, shared


def on(variant, *more):
    require("cpu" if variant == "reference" else variant.partition("_")[0])
    return {"ours": (f"--variant={variant}", *more)}


@pytest.mark.parametrize("variant", ["cpu", "cuda"])
def test_real_pairs(bwa_index, variant):
    files = read_set("real").reads, shared("data/align/ERR1438863_R2.fastq.gz")
    records = assert_as_bwa("-t2", "-K2000000", bwa_index("real"), *files, **on(variant))
    assert sum(int(record[1]) & 2 for record in records) > len(records)


@pytest.mark.parametrize(
    ("variant", "seed"), [*zip(VARIANTS, (1, 2, 2, 2), strict=True), ("cpu", 3)]
)
def test_alt_contigs(variant, seed):
    files = alt_set(seed, pairs=1000)
    for arguments in (files, files[:2]):
        records = assert_as_bwa(*arguments, **on(variant))
        assert any(field.startswith(b"pa:f:") for record in records for field in record)


@pytest.mark.parametrize("variant", ["reference", *TUNED])
@pytest.mark.parametrize("flags", ["", "-O3,0 -B9 -Q0"])
def test_all_orientations_and_unequal_lengths(variant, flags):
    files = all_orientations(count=120) if variant == "reference" else all_orientations()
    records = assert_as_bwa(*flags.split(), *files, **on(variant))
    proper = {int(record[1]) & 0x30 for record in records if int(record[1]) & 2}
    assert len(proper) == 4


@pytest.mark.parametrize(
    ("variant", "seeds"), [("cpu", 20), ("cuda", 40), ("opencl", 3), ("reference", 2)]
)
def test_random_options(variant, seeds):
    pairs = 80 if variant == "reference" else 250  # the reference writes its SAM in plain Python
    for seed in range(seeds):
        files = all_orientations() if seed % 4 == 3 else alt_set(4, pairs=pairs)
        inputs = [files, ("-p", *interleaved(files)), files[:2], files, files][seed % 5]
        assert_as_bwa(*random_flags(seed), *inputs, **on(variant))


@pytest.mark.parametrize(("variant", "seeds"), [("cpu", 3), ("cuda", 20), ("opencl", 3)])
def test_random_options_in_repeats(variant, seeds):
    for seed in range(seeds):
        assert_as_bwa("-I330,40", *random_flags(100 + seed), *in_repeats(), **on(variant))


@pytest.mark.parametrize("variant", ["reference", *TUNED])
def test_the_seed_filter_cuts_free_insertions_as_bwa_does(bwa_index, variant):
    assert_as_bwa("-O3,0", "-B2", bwa_index("long"), read_set("long").reads, **on(variant))


def test_only_bwas_batch_size_changes_the_output(monkeypatch):
    monkeypatch.setattr(fastq, "CHUNK_BYTES", 3000)
    files = alt_set(4, pairs=250)
    for arguments in (files, ("-p", *interleaved(files))):
        assert by_bwa(*arguments) != by_bwa("-K9000", *arguments)
        for size in (1, 20_000):
            assert_as_bwa(*arguments, **on("cpu", f"--batch-bases={size}", "-t1"))
            assert_as_bwa("-K9000", *arguments, **on("cpu", f"--batch-bases={size}", "-t3"))


def test_threads_set_bwas_batch_size_only_if_they_are_given(monkeypatch):
    monkeypatch.setattr("align_bwamem.pipeline.request.BASES_PER_THREAD", 3000)
    files = alt_set(4, pairs=250)
    for flags, size in (((), 3000), (("-t3",), 9000), (("-t3", "-K5000"), 5000), (("-t0",), 3000)):
        sam = bench_in_process("align", "--variant=cpu", *flags, *files).stdout
        assert without_program(sam.encode()) == by_bwa(f"-K{size}", *files)


@pytest.mark.parametrize("variant", TUNED)
@pytest.mark.parametrize("flags", ["-I330,40", "-I300,10 -a -U60 -B2"])
def test_pairs_in_repeats(variant, flags):
    assert_as_bwa(*flags.split(), *in_repeats(), **on(variant))


def test_a_search_that_was_not_foreseen_is_made_when_it_is_needed(monkeypatch):
    def list_no_searches(_batch, _sizes, _part, _searches, bounds):
        bounds.fill(0)

    monkeypatch.setattr(paired_passes, "list_all_searches", list_no_searches)
    assert_as_bwa(*all_orientations(), **on("cpu"))


@pytest.mark.parametrize("variant", TUNED)
def test_empty_mates_and_unseeded_ones_of_every_short_length(variant):
    random = np.random.default_rng(0)
    bases = random.integers(4, size=900, dtype=np.uint8)
    reads = [
        one
        for size in range(35)
        for one in (bases[300:350], mutate(random, bases[450:][:size], 0.1))
    ]
    index = build_index("", from_records("", records_of([bases])), lambda *_: None)
    reads = reads_of(reads)
    layout = find_layout(reads, np.array([0, 70]), 0)
    settings = SamSettings(insert_size=(170.0, 20.0, 250, 1))
    assert_matches_reference(
        variant, make_sam_problem(index, reads, layout, options.DEFAULTS | {"k": 12}, settings)
    )


def test_pa_is_rounded_as_printf_rounds_it():
    @jit
    def text(top, bottom):
        out = np.empty(9, np.uint8)
        return out[: sam_records._put_ratio(out, len(out) - 9, top, bottom)]

    for bottom in (16, 80, 97, 400, 2000):
        for top in range(1, bottom + 1):
            assert text(top, bottom).tobytes().decode() == f"{top / bottom:.3f}"
