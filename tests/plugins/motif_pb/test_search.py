"""Every variant against the reference, and the reference against the definition."""

import csv
import hashlib
import io

import numpy as np
import pytest

from hetbench.sequences import decode, encode
from motif_pb import cpu, gpu, gpu_paper, hooks, patterns
from motif_pb.fasta import from_fasta
from motif_pb.problem import from_sequences
from motif_pb.starts import write_starts
from support import runner, shared

TUNED = ["cpu", "cuda", "opencl"]
VARIANTS = [*TUNED, "cuda_paper", "opencl_paper", "cuda bit_sliced"]


def runner_of(variant):
    """A second word names a `method`, which the default would leave untested on some GPUs."""
    name, _, method = variant.partition(" ")
    return runner("motif_pb", name, method=method) if method else runner("motif_pb", name)


def run(variant, problem, progress=None):
    chosen = runner_of(variant)
    answer = chosen.run(problem, progress)
    copy = {name: array.copy() for name, array in answer.items()}
    chosen.device.begin_sample(0xF7)
    return copy


def assert_matches_reference(variant, problem):
    assert hooks.verify(problem, run("reference", problem), run(variant, problem)) is None


def random_sequences(seed, lengths):
    random = np.random.default_rng(seed)
    return [random.integers(4, size=length, dtype=np.uint8) for length in lengths]


def tie_rich(random, length, count):
    """Unequal sequences over few letters, some periodic, with scattered ambiguous bases."""
    sequences = []
    for _ in range(count):
        letters = random.choice(4, size=random.integers(1, 5))
        unit = random.choice(letters, size=random.choice([2, 5, 200]))
        sequence = np.resize(unit, length + random.integers(40)).astype(np.uint8)
        sequence[length:][random.random(len(sequence) - length) < 0.04] = 4
        sequences.append(sequence)
    return sequences


def by_definition(sequences, length, mutations, strands):
    def windows(text):
        pieces = (text[i : i + length] for i in range(len(text) - length + 1))
        return [piece for piece in pieces if "N" not in piece]

    def scored(pattern):
        least = (min(sum(map(str.__ne__, pattern, w)) for w in group) for group in groups)
        return sum(least), pattern

    texts = [decode(sequence) for sequence in sequences]
    other = str.maketrans("ACGT", "TGCA") if strands == "both" else None
    groups = [windows(t) + (windows(t[::-1].translate(other)) if other else []) for t in texts]
    for start in (window for text in texts for window in windows(text)):
        path = [scored(start)]
        for _ in range(mutations):
            now = path[-1][1]
            neighbours = {now[:i] + base + now[i + 1 :] for i in range(length) for base in "ACGT"}
            path.append(min(map(scored, neighbours - {now})))
        yield min(path)


@pytest.mark.parametrize(("length", "mutations"), [(1, 1), (3, 3), (5, 2), (17, 1), (32, 1)])
@pytest.mark.parametrize("strands", ["forward", "both"])
def test_the_reference_follows_the_definition(length, mutations, strands):
    sequences = [s[: length + 12] for s in tie_rich(np.random.default_rng(length), length, 3)]
    answer = run("reference", from_sequences(sequences, length, mutations, strands))
    spelt = [patterns.decode(pattern, length) for pattern in answer["patterns"]]
    expected = list(by_definition(sequences, length, mutations, strands))
    assert list(zip(answer["scores"], spelt, strict=True)) == expected


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("length", "count"), [(1, 3), (2, 2), (4, 9), (7, 5), (16, 4), (31, 3)])
def test_variants_agree_on_inputs_full_of_ties(variant, length, count):
    for seed in range(25):
        random = np.random.default_rng([length, seed])
        mutations, strands = random.integers(min(length, 6) + 1), random.choice(["forward", "both"])
        problem = from_sequences(tie_rich(random, length, count), length, int(mutations), strands)
        assert_matches_reference(variant, problem)


@pytest.mark.parametrize("length", range(1, 33))
def test_cpu_agrees_at_every_length(length):
    sequences = random_sequences(length, [length, 63, 64, 65, 127, 200])
    assert_matches_reference("cpu", from_sequences(sequences, length, min(length, 3), "both"))


@pytest.mark.parametrize("sizes", [[5] * 31, [5] * 32, [5] * 33, [70, 3, 200] * 25])
def test_cpu_agrees_across_groups_of_sequences(sizes):
    assert_matches_reference("cpu", from_sequences(random_sequences(0, sizes), 3, 2))


EDGES = {
    "one very long sequence": (random_sequences(1, [7, 70_000, 30, 8, 129]), 7, 2),
    "a single sequence": (random_sequences(2, [300]), 7, 2),
    "poly-A": ([encode(b"A" * size) for size in (7, 40, 134, 135, 1100)], 7, 3),
    "nothing in common": ([encode(letter * 50) for letter in (b"A", b"C", b"T")], 32, 2),
    "l = 1": (random_sequences(3, [1, 2, 50]), 1, 1),
    "l = 32": (random_sequences(4, [32, 33, 300]), 32, 9),
    "k = 0": (random_sequences(5, [90] * 5), 7, 0),
    "k = l": (random_sequences(6, [90] * 5), 7, 7),
    "k = l = 32": (random_sequences(7, [40, 50, 60]), 32, 32),
    "ambiguous for whole rows": ([encode(b"N" * 2000 + b"ACGTTGCAAT" + b"N" * 999)] * 5, 7, 2),
}


def some_starts(problem, count):
    """The same search from evenly spread starts only, so that a large case stays quick."""
    starts = problem.arrays["starts"][:: max(problem.items // count, 1)]
    return type(problem)({**problem.arrays, "starts": starts}, len(starts), problem.params)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("edge", EDGES)
def test_edges(variant, edge):
    assert_matches_reference(variant, some_starts(from_sequences(*EDGES[edge]), 400))


@pytest.mark.parametrize("variant", ["cuda", "opencl"])
@pytest.mark.parametrize("length", [1, 10, 32])
def test_sequences_past_those_that_are_remembered(variant, length):
    """The tensor cores keep the last step's summaries for as many sequences as fit."""
    sizes = np.random.default_rng(length).integers(length, 300, 60)
    problem = from_sequences(random_sequences(10, sizes), length, min(length, 3), "both")
    assert_matches_reference(variant, some_starts(problem, 40))


@pytest.mark.parametrize("variant", ["cuda", "opencl"])
def test_a_plan_is_reused_only_for_the_same_sizes(variant):
    """Each search differs from the one before in one thing: bases, k, starts, or the bounds."""
    first, second = random_sequences(11, [60, 90]), random_sequences(12, [60, 90])
    problem = from_sequences(second, 7, 3)
    for search in (
        from_sequences(first, 7, 1),
        from_sequences(second, 7, 1),
        problem,
        some_starts(problem, 40),
        some_starts(from_sequences(second[::-1], 7, 3), 40),
    ):
        assert_matches_reference(variant, search)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_score_past_65535(variant):
    problem = some_starts(from_sequences(random_sequences(8, [33] * 3200), 32, 2), 40)
    assert run(variant, problem)["scores"].min() > 65_535
    assert_matches_reference(variant, problem)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_long_search_is_cut_up_and_reports_progress(variant, monkeypatch):
    monkeypatch.setattr(
        cpu, "MAX_COMPARISONS_PER_CHUNK", 1e6 if variant == "cpu" else cpu.MAX_COMPARISONS_PER_CHUNK
    )
    monkeypatch.setattr(gpu, "COMPARISONS_PER_SM", 1)
    monkeypatch.setattr(gpu_paper, "COMPARISONS_PER_SM", 1)
    is_gpu = runner_of(variant).device.info.is_gpu
    problem = from_sequences(random_sequences(9, [16_000 if is_gpu else 500] * 5), 7, 1)
    reports = []
    answer = run(variant, problem, lambda *report: reports.append(report))
    assert len(reports) > 1
    assert reports == sorted(reports)
    assert reports[-1] == (problem.items, problem.items)
    assert hooks.verify(problem, run("cpu" if is_gpu else "reference", problem), answer) is None


@pytest.mark.parametrize("variant", ["reference", *VARIANTS])
@pytest.mark.parametrize("line", range(10))
def test_answers_of_an_independent_implementation(variant, line):
    lines = shared("data/motif/expected.tsv").read_text().splitlines()
    assert len(lines) == 11
    case = list(csv.DictReader(lines, delimiter="\t"))[line]
    problem = from_fasta(shared(case["file"]), int(case["l"]), int(case["k"]), case["strands"])
    is_slow = variant not in TUNED and not runner_of(variant).device.info.is_gpu
    if is_slow and problem.items > 5000:  # `cpu`, which gets every start below, stands in
        problem = some_starts(problem, 500)
        assert hooks.verify(problem, run("cpu", problem), run(variant, problem)) is None
        return
    answer, text = run(variant, problem), io.BytesIO()
    write_starts(text, problem, answer)
    assert patterns.best_result(answer, int(case["l"])) == (case["motif"], int(case["score"]))
    assert problem.items == int(case["starts"])
    assert hashlib.sha256(text.getvalue()).hexdigest() == case["sha256_of_starts"]


@pytest.mark.parametrize("name", ["patterns", "scores"])
def test_verify_names_the_first_wrong_start(name):
    problem = from_sequences([encode(b"NN"), encode(b"ACGTA"), encode(b"NCCGTA")], 4, 0)
    expected, actual = run("reference", problem), run("reference", problem)
    actual[name][3] += 1
    message = hooks.verify(problem, expected, actual)
    assert (
        "1 of 4 starts differ, first at record 2, offset 2: expected CGTA with score 0" in message
    )
    assert "shape" in hooks.verify(problem, expected, {**expected, name: expected[name][:1]})
