"""Post-processing on the device: when memory is short, what it leaves to the CPU, and its sums."""

import dataclasses
import math

import numpy as np
import pytest

from align_bwamem.common import tables
from align_bwamem.gpu import chaining, hits, mate_search, program, resident, sam
from align_bwamem.gpu.sam_defines import SAM_DEFINES
from align_bwamem.postprocess import sam_stage
from in_process import bench_in_process
from pair_sets import all_orientations, alt_set, assert_as_bwa, displacing, in_repeats, interleaved
from read_sets import INPUTS, read_set, without_program
from support import assert_refused, require


@pytest.fixture(params=["cuda", "opencl"])
def ours(request):
    require(request.param)
    return (f"--variant={request.param}",)


def calls_of(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or function(*given))
    return calls


def limit_batches(monkeypatch, size):
    monkeypatch.setattr(
        "align_bwamem.gpu.variant.make_resident",
        lambda *given: dataclasses.replace(resident.make_resident(*given), batch_bytes=size),
    )


def test_the_cpu_does_none_of_it_and_few_threads_can_make_the_searches(ours, monkeypatch):
    monkeypatch.setattr(sam_stage, "make_batch", None)
    monkeypatch.setattr(mate_search, "MAX_EDGE_BYTES", 50_000)
    searches = calls_of(monkeypatch, mate_search.MateSearcher, "search")
    assert_as_bwa(*all_orientations(), ours=ours)
    assert sum(len(numbers) for _, _, numbers, _ in searches) > 500


def test_a_search_that_was_not_foreseen_takes_another_round(ours, monkeypatch):
    searches = calls_of(monkeypatch, mate_search.MateSearcher, "search")
    assert_as_bwa("-I400,5", "-w3", *displacing(), ours=ours)
    assert len(searches) == 2


def test_no_patch_is_lost_when_the_pool_of_rows_runs_out(ours, bwa_index, monkeypatch):
    monkeypatch.setattr(hits, "READS_PER_PATCH_ROW", 10**6)
    assert_as_bwa(bwa_index("gapped"), read_set("gapped").reads, ours=ours)


def test_pairs_that_do_not_fit_at_once_still_share_their_insert_sizes(ours, monkeypatch):
    limit_batches(monkeypatch, 250_000)
    parts = calls_of(monkeypatch, sam, "_finish")
    files = alt_set(4, pairs=250)
    for arguments in (files, ("-Q0", "-K30000", "-p", *interleaved(files)), files[:2]):
        parts.clear()
        assert_as_bwa(*arguments, ours=ours)
        assert len(parts) > 1


def test_hits_that_fit_stay_together_even_if_their_seeds_did_not(ours, monkeypatch):
    def allocate_for_few_reads(part, seeded):
        part.check_room(part.read_count, part.max_bytes // 100)
        return allocate(part, seeded)

    allocate = chaining.allocate_seeds
    monkeypatch.setattr(chaining, "allocate_seeds", allocate_for_few_reads)
    uploads, parts = (calls_of(monkeypatch, sam, name) for name in ("_upload_regions", "_finish"))
    assert_as_bwa("-I330,40", *in_repeats(), ours=ours)
    assert len(uploads) == len(parts) == 1


@pytest.mark.parametrize(
    "name", ["comment.fq", "accent_name.fq", "empty_read.fq", "iupac.fq", "reads_as_fasta.fa"]
)
def test_unusual_reads_get_the_records_that_the_cpu_writes(ours, name):
    arguments = ("align", "-CV", r"-R@RG\tID:é", INPUTS / "ref.fa", INPUTS / name)
    for mates in ((), ("-I200", INPUTS / name)):
        records, expected = (
            without_program(bench_in_process(*arguments, *mates, *variant).stdout.encode())
            for variant in (ours, ["--variant=cpu"])
        )
        assert records == expected
        assert not records[-1].startswith(b"@")


@pytest.mark.parametrize("pairs_scores", [False, True])
def test_mates_are_found_alike_with_one_score_in_a_word_and_with_two(
    ours, pairs_scores, monkeypatch
):
    """The device's own choice is in the other tests. Where it lacks the instructions, plain code
    stands in for them, except on an NVIDIA GPU."""
    has_instructions = program.pairs_scores

    def choose(device):
        if pairs_scores and device.compute_capability and not has_instructions(device):
            pytest.skip("needs compute capability 9.0")
        return pairs_scores

    monkeypatch.setattr(program, "pairs_scores", choose)
    # The last two are at the limits of pairs: a deletion's cost, and some of the reads' scores.
    for flags in ((), ("-B127", "-O1,3", "-E2,1"), ("-O127,1", "-B1"), ("-A15", "-B20", "-O30")):
        assert_as_bwa(*flags, *all_orientations(count=150), ours=ours)


def test_wide_rows(ours, monkeypatch):
    monkeypatch.setattr(tables, "WIDE_TEXT_LENGTH", 0)
    assert_as_bwa("-I330,40", *in_repeats(), ours=ours)


def test_a_pair_that_does_not_fit_is_refused(ours, monkeypatch):
    limit_batches(monkeypatch, 3000)
    assert_refused(bench_in_process("align", *ours, *in_repeats()), "one read needs")


@pytest.mark.parametrize("reason", ["a long read", "a subnormal chance"])
def test_the_cpu_takes_what_the_device_cannot(ours, reason, monkeypatch):
    flags = ["-I500,5,1200"] if reason == "a subnormal chance" else []
    if reason == "a long read":
        monkeypatch.setattr(sam, "MAX_DEVICE_SAM_LENGTH", 200)
    monkeypatch.setattr(sam, "align_to_sam", None)
    searches = calls_of(monkeypatch, mate_search.MateSearcher, "search")
    assert_as_bwa(*flags, *all_orientations(), ours=ours)
    assert searches


PROBES = """
#include "postprocess.h"
KERNEL void score_pairs(double mean, double deviation, i32 match, GLOBAL i32 *scores) {
    Scoring scoring = {match};
    InsertSize size = {mean, deviation};
    scores[thread_in_grid()] = paired_score(scoring, size, thread_in_grid(), 600 * match);
}
KERNEL void write_ratios(u32 bottom, GLOBAL u8 *bytes) {
    Text out = {bytes + 5 * thread_in_grid(), 0};
    put_ratio(&out, thread_in_grid() + 1, bottom);
}
"""


@pytest.fixture(scope="module")
def probe(accelerator):
    defines, _ = program.defines_and_dtypes(
        "postprocess.h", tables.TableLayout(False, 1, 1, 31), False
    )
    compiled = accelerator.compile_source(PROBES, defines | SAM_DEFINES, include=program.KERNELS)

    def launch(name, threads, result, *arguments):
        buffer = accelerator.upload(result)
        accelerator.launch(compiled, name, *arguments, buffer, threads=threads, block=1)
        return accelerator.download(buffer)

    return launch


@pytest.mark.parametrize(("deviation", "match"), [(0.7, 1), (49.87, 1), (2133.3, 3), (0.0, 1)])
def test_a_pairs_score_is_rounded_as_on_the_host(probe, deviation, match):
    def score(distance):
        z = abs((distance - mean) / deviation) if deviation else math.inf
        chance = math.erfc(z * math.sqrt(0.5))
        return int(600 * match + 0.721 * math.log(2 * chance) * match + 0.499) if chance else 0

    mean = 9.6
    count = int(mean + sam.SUBNORMAL_DEVIATIONS * deviation) + 1
    arguments = np.float64(mean), np.float64(deviation), np.int32(match)
    scores = probe("score_pairs", count, np.zeros(count, np.int32), *arguments)
    assert scores.tolist() == [score(distance) for distance in range(count)]


@pytest.mark.parametrize("bottom", [16, 80, 97, 400, 2000])
def test_pa_is_rounded_as_printf_rounds_it(probe, bottom):
    text = probe("write_ratios", bottom, np.zeros(5 * bottom, np.uint8), np.uint32(bottom))
    assert text.tobytes().decode() == "".join(f"{(top + 1) / bottom:.3f}" for top in range(bottom))
