import gzip
import os
import pathlib
import re
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest

from align_bwamem.index import buckets, build, check, genome, remembered, staleness
from align_bwamem.index.names import SUFFIXES, index_paths
from align_bwamem.index.store import find_index, index_reference
from bwa_agreement import run
from hetbench import InputError, InputWarning
from in_process import bench_in_process
from read_sets import INPUTS, NAMES, read_set
from support import BENCH, assert_refused, require_program

pytestmark = pytest.mark.filterwarnings("ignore::hetbench.InputWarning")


def contents(prefix):
    return {suffix: path.read_bytes() for suffix, path in index_paths(prefix).items()}


def assert_same_as_bwa(reference):
    run(require_program("bwa"), "index", "-p", reference.parent / "bwa", reference)
    index_reference(reference)
    assert contents(reference) == contents(reference.parent / "bwa")
    assert not staleness.differing_file(find_index(reference.parent / "bwa").genome, reference)


def copy(source, folder):
    return pathlib.Path(shutil.copyfile(source, folder / source.name))


@pytest.fixture
def reference(tmp_path):
    return copy(INPUTS / "ref.fa", tmp_path)


@pytest.fixture
def other(tmp_path, reference):
    """An indexed reference with the same names and lengths, and other bases."""
    path = tmp_path / "other.fa"
    path.write_text(reference.read_text().replace("ACG", "GCA").replace("TTT", "TNT"))
    index_reference(path)
    return path


@pytest.mark.parametrize("name", NAMES)
def test_files_equal_bwas_for_the_read_sets(tmp_path, name):
    assert_same_as_bwa(copy(read_set(name).reference, tmp_path))


@pytest.mark.parametrize("name", ["ref", "ref_crlf", "ref_lower", "ref_iupac", "ref_empty_contig"])
def test_files_equal_bwas_for_saved_files(tmp_path, name):
    assert_same_as_bwa(copy(INPUTS / f"{name}.fa", tmp_path))


@pytest.mark.parametrize("length", [1, 2, 15, 16, 17, 63, 64, 65, 128, 1002, 1003])
def test_files_equal_bwas_at_any_length(tmp_path, length):
    random = np.random.default_rng(length)
    letters = "".join(random.choice(list("ACGTACGTacgtNNNNnRY"), length))
    cut = length // 2
    text = f">a\tone  two \n{letters[cut:]}\n" + (f">gène|2 \n{letters[:cut]}\n" if cut else "")
    (tmp_path / "in.fa.gz").write_bytes(gzip.compress(text.encode()))
    assert_same_as_bwa(tmp_path / "in.fa.gz")


@pytest.mark.parametrize(
    "make",
    [
        lambda unit: "A" * 9000,
        lambda unit: "T" * 4096 + "N" * 700 + "A" * 4096,
        lambda unit: "AT" * 5000,
        lambda unit: unit[:171] * 60,
        lambda unit: unit[:512] * 20,
        lambda unit: unit + "C" + unit + unit[::-1].translate(str.maketrans("ACGT", "TGCA")),
        lambda unit: "".join(unit[n] + "A" * (37 * n) for n in range(30)),
    ],
)
def test_files_equal_bwas_for_degenerate_genomes_in_many_passes(tmp_path, monkeypatch, make):
    monkeypatch.setattr(buckets, "BUCKET_SUFFIXES", 200)
    monkeypatch.setattr(build, "MIN_PASS_SUFFIXES", 1)
    monkeypatch.setattr(build, "SYMBOLS_PER_TASK", 256)
    monkeypatch.setattr(genome, "BASES_AT_ONCE", 333)
    unit = "".join(np.random.default_rng(0).choice(list("ACGT"), 3000))
    (tmp_path / "in.fa").write_text(f">one\n{make(unit)}\n")
    assert_same_as_bwa(tmp_path / "in.fa")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ref_empty", "holds no sequence"),
        ("ref_no_header", "line 1: text before the first '>'"),
        ("ref_dup_names", "is also on line 1"),
    ],
)
def test_a_bad_reference_is_refused_and_leaves_no_file(tmp_path, name, cause):
    path = copy(INPUTS / f"{name}.fa", tmp_path)
    assert_refused(bench_in_process("index", path), f"{name}.fa", cause)
    assert list(tmp_path.iterdir()) == [path]


def test_the_files_can_be_named_as_bwa_names_them(reference):
    for flags, prefix in {
        "-6 -a is -b 10M": "ref.fa.64",
        f"-6 -p {reference.parent}/x": "x",
    }.items():
        assert bench_in_process("index", *flags.split(), reference).returncode == 0
        assert all(path.exists() for path in index_paths(reference.with_name(prefix)).values())
    assert not index_paths(reference)[".bwt"].exists()
    assert_refused(bench_in_process("index", "-a", "div", reference), "div")


def test_files_of_indexes_that_differ_in_one_base_are_noticed(reference, other):
    other.write_text(reference.read_text().replace("CAGAGCAGAC", "CAGAGCAGAA", 1))
    for path in (reference, other):
        index_reference(path)
    for suffix in (".bwt", ".sa"):
        index_paths(other)[suffix].write_bytes(contents(reference)[suffix])
    with pytest.raises(InputError, match=r"other.fa.bwt and .*other.fa.sa: are of other sequences"):
        find_index(other)


@pytest.mark.parametrize("seed", range(6))
def test_content_alone_decides_whether_an_index_is_stale(tmp_path, monkeypatch, empty_cache, seed):
    random, fasta = np.random.default_rng(seed), tmp_path / "ref.fa"
    monkeypatch.setattr(staleness, "CHUNK_BYTES", int(random.integers(4, 40)))
    lines = ["".join(random.choice(list("ACGTacgtN"), size)) for size in random.integers(9, 50, 4)]
    text = ">one a > b\n{}\n{}A\n>two\nC{}\n\n{}G".format(*lines)
    fasta.write_text(text)
    index_reference(fasta)
    for same in (text, "\ufeff" + text.replace("\n", " \r\n"), text.replace("a > b", "c") + "\n"):
        fasta.write_text(same)
        os.utime(fasta, (2**31, 2**31))
        find_index(fasta)
    changes = {
        "A\n>two": "C\n>two",
        "A\n>two\nC": "AC\n>two\n",
        ">two": ">too",
        "G$": "",
        "G$$": "GA",
    }
    for old, new in changes.items():
        fasta.write_text(re.sub(old, new, text))
        os.utime(fasta, (0, 0))
        with pytest.raises(InputError, match=r"built from other sequences.*bench index"):
            find_index(fasta)


def test_u_in_a_reference_is_t_unless_its_index_took_it_as_ambiguous(reference, tmp_path):
    (rna := tmp_path / "rna.fa").write_text(
        reference.read_text().replace("TT", "Uu").replace("T", "U")
    )
    index_reference(reference)
    assert np.array_equal(find_index(rna).bwt, find_index(reference).bwt)
    index_reference(rna)
    assert contents(rna) == contents(reference)
    assert not find_index(rna).genome.holes
    run(require_program("bwa"), "index", rna)
    with pytest.warns(InputWarning, match="takes U as ambiguous"):
        assert find_index(rna).genome.holes


@pytest.mark.parametrize("header", ["a\0b", "a\x01b", "a b\0c"])
def test_a_control_character_never_spoils_an_index(tmp_path, header):
    (path := tmp_path / "in.fa").write_text(f">first\nACGT\n>{header}\nACGT\n")
    assert_refused(bench_in_process("index", path), "in.fa, line 3", "control character")
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_is_refused():
    assert_refused(bench_in_process("index", "."), "not a regular file")


def test_an_index_of_other_sequences_is_refused_whatever_its_age(reference, other):
    shutil.copy2(reference, other)
    with pytest.raises(InputError, match="built from other sequences"):
        find_index(other)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("harm", ["mixed", "cut", "missing"])
def test_one_bad_file_is_noticed(reference, other, suffix, harm):
    index_reference(reference)
    reference.unlink()
    find_index(reference)
    path = index_paths(reference)[suffix]
    if harm == "missing":
        path.unlink()
    else:
        path.write_bytes(contents(other)[suffix] if harm == "mixed" else path.read_bytes()[:-4])
    with pytest.raises(InputError, match=rf"ref.fa\{suffix}.*bench index"):
        find_index(reference)


@pytest.mark.parametrize("suffix", [".bwt", ".sa", ".pac"])
def test_any_damage_is_blamed_on_its_own_file(reference, suffix):
    index_reference(reference)
    path, random = index_paths(reference)[suffix], np.random.default_rng(0)
    sound = np.fromfile(path, np.uint8)
    for trial in range(150):
        if trial == 75:
            reference.unlink()
        harmed, at = sound.copy(), random.integers(56 if trial % 5 == 0 else len(sound) - 3)
        if trial % 3 == 0:
            harmed[at] ^= 1 << random.integers(8)
        elif trial % 3 == 1:
            harmed[at : min(at + random.integers(600), len(sound) - 2)] = 0
        else:  # which keeps every count of bases
            harmed[[at, at + 1]] = sound[[at + 1, at]]
        if not np.array_equal(harmed, sound):
            harmed.tofile(path)
            with pytest.raises(InputError, match=rf"ref.fa\{suffix}: is damaged"):
                find_index(reference)


def test_an_index_is_checked_once_and_again_when_a_file_changes(reference, monkeypatch):
    index_reference(reference)
    monkeypatch.setattr(check, "faulty_file", spy := mock.Mock(wraps=check.faulty_file))

    def checks(tick):
        monkeypatch.setattr(remembered, "FINE_TICK_NS", tick)
        monkeypatch.setattr(remembered, "COARSE_TICK_NS", tick)
        spy.reset_mock()
        for _ in range(3):
            find_index(reference)
        return spy.call_count

    assert checks(tick=10**12) == 3  # files this fresh could change unnoticed
    assert [checks(tick=0), checks(tick=0)] == [1, 0]
    for path in (reference, *index_paths(reference).values()):
        shutil.copy2(path, reference.with_name("copy")).replace(path)
        assert checks(tick=0) == 1


def test_the_cache_is_keyed_by_content_and_is_rebuilt_if_damaged(reference, empty_cache, tmp_path):
    samples = find_index(reference).samples.copy()
    (stored,) = empty_cache.glob("align_bwamem/*.sa")
    written = stored.stat().st_mtime_ns
    find_index(reference.rename(tmp_path / "moved.fa"))
    assert stored.stat().st_mtime_ns == written
    stored.write_bytes(stored.read_bytes()[:-1] + b"?")
    assert np.array_equal(find_index(tmp_path / "moved.fa").samples, samples)
    reference.write_text(">new\nACGTT\n")
    assert find_index(reference).genome.length == 5


@pytest.mark.parametrize("moved", range(5))
def test_a_build_that_dies_between_files_leaves_nothing_trusted(
    reference, other, monkeypatch, moved
):
    index_reference(reference)
    replace, left = pathlib.Path.replace, iter(range(moved))

    def replace_or_die(*paths):
        if next(left, None) is None:
            raise KeyboardInterrupt
        replace(*paths)

    monkeypatch.setattr(pathlib.Path, "replace", replace_or_die)
    with pytest.raises(KeyboardInterrupt):
        index_reference(reference)
    with pytest.raises(InputError, match="incomplete"):
        find_index(reference)
    assert not list(reference.parent.glob(".*"))


def test_concurrent_builds_give_one_whole_index(tmp_path):
    alone = copy(read_set("long").reference, tmp_path)
    together = pathlib.Path(shutil.copyfile(alone, tmp_path / "together.fa"))
    index_reference(alone)
    builders = [subprocess.Popen([*BENCH, "index", together]) for _ in range(3)]
    assert [builder.wait() for builder in builders] == [0, 0, 0]
    assert contents(together) == contents(alone)


def test_a_build_that_cannot_fit_says_so_first(reference, monkeypatch):
    monkeypatch.setattr(build, "available_memory", lambda: 1000)
    monkeypatch.setattr(build, "Buckets", pytest.fail)
    with pytest.raises(InputError, match=r"5,000 bases needs .* GiB.*`bwa index`"):
        index_reference(reference)


def test_a_prefix_that_names_a_folder_is_refused(reference, tmp_path):
    (folder := tmp_path / "indexes").mkdir()
    assert_refused(bench_in_process("index", reference, "-p", f"{folder}/"), f"-p {folder}/genome")
    assert not [*tmp_path.rglob("*.bwt")]
