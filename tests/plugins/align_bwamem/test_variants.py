"""Every variant against the reference."""

import dataclasses
import re
from collections import Counter

import numpy as np
import pytest

from align_bwamem import hooks, options, workloads
from align_bwamem.common import tables
from align_bwamem.cpu import seeding
from align_bwamem.gpu import batch, program, resident
from align_bwamem.index.build import build_index
from align_bwamem.index.genome import from_records
from align_bwamem.io.simulate import generate_genome
from align_bwamem.problem import CHAIN, EXTEND, SMEMS, make_problem
from hetbench import DeviceError, InputError, Runner, UnsupportedError
from hetbench.sequences import decode, encode, reverse_complement
from read_sets import (
    ALL_NAMES,
    NAMES,
    OPTION_SETS,
    SCORING_SETS,
    TUNED,
    VARIANTS,
    assert_matches_reference,
    device_for,
    expected,
    pieces,
    read_set,
    reads_of,
    records_of,
    run,
)

ON_DEVICE = VARIANTS[1:]


def problem_of(records, reads, stage=CHAIN, **params):
    index = build_index("", from_records("", records), lambda *_: None)
    return make_problem(index, reads_of(reads), options.DEFAULTS | params, stage)


def at_stage(problem, stage):
    return dataclasses.replace(problem, params=problem.params | {"stage": stage})


def force_layout(monkeypatch, **fields):
    choose = tables.choose_layout
    monkeypatch.setattr(tables, "choose_layout", lambda *given: choose(*given)._replace(**fields))


def tiny_case(seed):
    """A genome made of copies of itself, and reads of every length from nothing up."""
    random = np.random.default_rng(seed)
    bases = np.concatenate([np.arange(4).repeat(8), random.integers(4, size=40)]).astype(np.uint8)
    for _ in range(random.integers(2, 9)):
        bases = np.concatenate([bases, *pieces(random, bases, 1, random.integers(9, 60), 0.03)])
    bases = bases[: len(bases) // 64 * 64] if seed % 3 == 0 else bases  # ends on a block's edge
    reads = [pieces(random, bases, 1, length, 0.06)[0] for length in range(0, 60, 2)]
    params = {"k": int(random.integers(1, 14)), "y": int(random.integers(5)), "c": 3, "w": 4}
    return records_of(np.split(bases, [random.integers(1, 60)])), reads, params


@pytest.mark.parametrize("seed", range(12))
def test_the_references_smems_follow_the_definitions(seed):
    records, reads, params = tiny_case(seed)
    problem = problem_of(records, reads, SMEMS, **params)
    packed = np.unpackbits(problem.arrays["packed"]).reshape(-1, 2) @ [2, 1]
    forward = packed[: problem.arrays["contig_bounds"][-1]]
    text, shortest = decode(forward) + decode(reverse_complement(forward)), params["k"]
    sizes = range(1, max(map(len, reads)) + 1)
    occurrences = Counter(text[at : at + n] for n in sizes for at in range(len(text) - n + 1))
    lists = []
    for read in map(decode, reads):
        count = {
            (b, e): occurrences[read[b:e]]
            for b in range(len(read))
            for e in range(b + 1, len(read) + 1)
            if read[b:e] in occurrences
        }

        def maximal(least, count=count):
            grown = {
                (b, e): max(count.get((b - 1, e), 0), count.get((b, e + 1), 0)) for b, e in count
            }
            return [
                (b, e) for b, e in count if grown[b, e] < least <= count[b, e] and e - b >= shortest
            ]

        found = maximal(1)
        for b, e in maximal(1):
            if e - b >= int(1.5 * shortest + 0.499) and count[b, e] <= 10:
                found += [(x, z) for x, z in maximal(count[b, e] + 1) if x <= (b + e) // 2 < z]
        b = 0
        for e in range(1, len(read) + 1) if params["y"] else ():
            if read[e - 1] == "N" or (e - b > shortest and count.get((b, e), 0) < params["y"]):
                found, b = found + [(b, e)] * ((b, e) in count), e
        lists += [(b, e, count[b, e]) for b, e in sorted(found)]
    answer = expected(problem)
    assert list(zip(answer["begin"], answer["end"], answer["occurrences"], strict=True)) == lists


@pytest.mark.parametrize("variant", VARIANTS)
def test_tiny_genomes(variant):
    for seed in range(40):
        records, reads, params = tiny_case(seed)
        for stage in (SMEMS, CHAIN, EXTEND):
            assert_matches_reference(variant, problem_of(records, reads, stage, **params))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("stage", [SMEMS, CHAIN])
@pytest.mark.parametrize("name", NAMES)
def test_read_sets(variant, stage, name):
    assert_matches_reference(variant, read_set(name).problem(stage))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ALL_NAMES)
def test_regions(variant, name):
    assert_matches_reference(variant, read_set(name).problem(EXTEND))


@pytest.mark.parametrize("variant", TUNED)
@pytest.mark.parametrize("params", SCORING_SETS, ids=str)
def test_regions_under_other_scoring(variant, params):
    for name in ("gapped", "bridging", "tandem"):
        assert_matches_reference(variant, read_set(name).problem(EXTEND, c=20, **params))


@pytest.mark.parametrize("variant", TUNED)
def test_regions_under_random_scoring(variant):
    """Short seeds, narrow bands and harsh mismatches make rows shrink and grow again."""
    random = np.random.default_rng(0)
    bases = random.choice(np.uint8([0, 0, 0, 1, 2, 3]), 600)
    reads = [one for rate in (0.1, 0.3) for one in pieces(random, bases, 60, 70, rate)]
    problem = problem_of(records_of([bases]), reads, EXTEND, k=8, c=5)
    for _ in range(40):
        params = {name: int(random.choice([2, 3, 4, 7, 30])) for name in "wdB"}
        params |= {name: ",".join(map(str, random.integers(6, size=2))) for name in "OL"}
        params |= {"A": int(random.integers(1, 5)), "E": ",".join(random.choice(list("112"), 2))}
        assert_matches_reference(
            variant, dataclasses.replace(problem, params=problem.params | params)
        )


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("params", OPTION_SETS, ids=str)
def test_options(variant, params):
    for name in NAMES[1:]:
        assert_matches_reference(variant, read_set(name).problem(**params))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("params", [{"s": 0}, {"G": 30}, {"N": 2}, {"X": 0.2}], ids=str)
def test_options_that_are_absent_unless_given(variant, params):
    problem = read_set("tandem").problem(**params)
    by_default = expected(read_set("tandem").problem())
    assert hooks.verify(problem, by_default, expected(problem)), "the option changes nothing here"
    assert_matches_reference(variant, problem)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "layout",
    [
        {"suffix_step": 4},
        {"suffix_step": 32, "kmer_length": 1},
        {"is_wide": True, "superblock_shift": 12},
    ],
    ids=str,
)
def test_sparse_suffix_arrays_and_wide_rows(variant, layout, monkeypatch):
    force_layout(monkeypatch, **layout)
    for name in NAMES[1:]:
        assert_matches_reference(variant, read_set(name).problem())
    assert_matches_reference(variant, read_set("bridging").problem(EXTEND))


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_smem_is_lost_when_the_pool_overflows(variant, monkeypatch):
    monkeypatch.setattr(seeding, "BASES_PER_SMEM", 10**6)
    monkeypatch.setattr(program, "SMEMS_PER_READ", 0)
    monkeypatch.setattr(program, "BASES_PER_SMEM", 100)
    problem = read_set("tandem").problem(SMEMS)
    assert len(expected(problem)["begin"]) > 4 * len(problem.arrays["bases"]) // 100
    assert_matches_reference(variant, problem)


@pytest.mark.parametrize("variant", ON_DEVICE)
def test_a_batch_too_large_for_memory_is_split_down_to_one_read(variant, monkeypatch):
    def limit(size):
        module = "paper" if variant.endswith("paper") else "variant"
        monkeypatch.setattr(
            f"align_bwamem.gpu.{module}.make_resident",
            lambda *given: dataclasses.replace(resident.make_resident(*given), batch_bytes=size),
        )

    problem = read_set("repeat_rich").problem()
    limit(300_000)
    assert_matches_reference(variant, problem)
    assert_matches_reference(variant, read_set("long").problem(EXTEND))
    limit(2000)
    with pytest.raises(batch.TooLargeError, match="one read needs"):
        run(variant, problem)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("reads", [[], [b""], [b"", b"N" * 50, b"ACGT", b""]], ids=len)
def test_batches_with_nothing_to_find(variant, reads):
    problem = problem_of(tiny_case(1)[0], [encode(read) for read in reads])
    assert expected(problem)["chain_count"].tolist() == [0] * len(reads)
    assert_matches_reference(variant, problem)
    assert_matches_reference(variant, at_stage(problem, EXTEND))


@pytest.fixture(scope="module")
def very_long():
    random = np.random.default_rng(0)
    records = generate_genome(random, 300_000)
    return problem_of(records, pieces(random, encode(records[0].letters), 1, 120_000, 0.01))


@pytest.mark.parametrize("variant", TUNED)
def test_a_read_of_120000_bases(variant, very_long):
    assert expected(very_long)["weight"].max() > 20_000
    assert_matches_reference(variant, very_long)
    assert_matches_reference(variant, at_stage(very_long, EXTEND))


def test_resident_tables_serve_only_their_own_reference_and_k():
    runner = Runner("align_bwamem", variant="cpu")
    runner.run(read_set("bridging").problem())
    runner.run(read_set("bridging").problem(w=5))
    for other in (read_set("tandem").problem(), read_set("bridging").problem(k=3)):
        with pytest.raises(InputError, match="another reference or k"):
            runner.run(other)


def test_the_paper_mapping_declines_a_read_too_long_for_shared_memory(very_long):
    with pytest.raises(UnsupportedError, match="shared memory"):
        run("cuda_paper", very_long)


def test_the_suffix_array_thins_as_memory_shrinks_and_then_the_index_is_refused(monkeypatch):
    problem, device = read_set("repeat_rich").problem(), device_for("cpu")

    def layout_in(free):
        monkeypatch.setattr(device, "free_bytes", lambda: free)
        return tables.choose_layout(problem, device, 1)

    steps = [layout_in(free).suffix_step for free in (10**8, 4 * 10**6, 11 * 10**5)]
    assert 1 == steps[0] < steps[1] < steps[2] == 32
    with pytest.raises(DeviceError, match=r"needs at least 1.\d MiB.*0.5 MiB is free.*--device"):
        layout_in(500_000)


@pytest.mark.parametrize(
    ("name", "place"),
    [("chain_count", "read 7 (r7)"), ("weight", ", chain "), ("position", ", seed ")],
)
def test_a_difference_names_the_read_and_both_values(name, place):
    problem = read_set("bridging").problem()
    right = expected(problem)
    wrong = {**right, name: right[name] + (np.arange(len(right[name])) == 7)}
    message = hooks.verify(problem, right, wrong)
    assert message.startswith("read ")
    assert place in message
    assert f"expected {name} {right[name][7]}, got {right[name][7] + 1}" in message
    assert "shape" in hooks.verify(problem, right, {**right, name: right[name][1:]})


def test_a_difference_in_sam_names_the_record_and_the_field():
    problem = workloads.prepare(hooks.describe().workloads_named("paired")[0])
    right = run("cpu", problem)
    lines = right["sam"].tobytes().split(b"\n")
    assert any(b"\tXA:Z:" in line for line in lines) and any(b"\tpa:f:" in line for line in lines)
    lines[2] = lines[2].replace(b"AS:i:", b"as:i:")
    message = hooks.verify(
        problem, right, {**right, "sam": np.frombuffer(b"\n".join(lines), np.uint8)}
    )
    assert re.match(r"SAM record 3 .*, field 15: expected AS:i:\d+, got as:i:", message)
