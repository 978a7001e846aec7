import bz2
import gzip
import lzma
import subprocess
import tracemalloc

import numpy as np
import pytest

from hetbench import InputError, sequences
from hetbench.sequences import decode, encode, read_fasta, reverse_complement
from support import bgzf_blocks


def read(tmp_path, content, name="in.fa", **options):
    (tmp_path / name).write_bytes(content)
    return [
        (record.header.strip(), record.letters) for record in read_fasta(tmp_path / name, **options)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_wrapping_and_line_ending_gives_the_same_records(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(sequences, "_BUFFER_BYTES", int(random.integers(1, 30)))
    monkeypatch.setattr(sequences, "MAX_HEADER_LENGTH", 8)  # longer lines are read in pieces
    records = [(f"r{n} é", decode(random.integers(5, size=random.integers(90)))) for n in range(4)]
    width, ending = random.integers(1, 70), random.choice(["\n", "\r\n", "\r", " \n\n"])
    lines = [
        line
        for header, letters in records
        for line in [f">{header}", *(letters[i : i + width] for i in range(0, len(letters), width))]
    ]
    content = ending.join(lines).encode("utf-8-sig" if seed % 2 else "utf-8")
    assert read(tmp_path, content) == [(header, letters.encode()) for header, letters in records]


@pytest.mark.parametrize(("module", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_compressed_files_are_read_or_refused_when_damaged(tmp_path, module, suffix):
    letters = decode(np.random.default_rng(0).integers(4, size=5000)).encode()
    packed = module.compress(b">a\n" + letters)
    assert read(tmp_path, packed, f"in.fa.{suffix}") == [("a", letters)]
    for damaged in (packed[:-30], packed[:20] + bytes(30) + packed[50:]):
        with pytest.raises(InputError, match=f"in.fa.{suffix}"):
            read(tmp_path, damaged, f"in.fa.{suffix}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b">a\nACGT\n\n61 ACGT\n", "line 4: '6' is not a base"),
        (b">a\nACGT>b\nACGT\n", "line 2: '>' is not a base"),
        (b"@read\nACGT\n+\nIIII\n", "line 1: text before the first '>'"),
        (b">a\nACGTACGT\nACGT\n>b\n", "line 3: past the limit of 11 bases"),
        *(
            (b">a\nAC\n> b%sc d\nAC\n" % control, "line 3: the name has the control character")
            for control in (b"\0", b"\x01", b"\v", b"\x1b", b"\x1c", b"\x7f", "\x85".encode())
        ),
    ],
)
def test_errors_name_the_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, max_bases=11)


@pytest.mark.parametrize("through_pipe", [False, True])
def test_bgzf_that_is_cut_between_blocks_is_refused(tmp_path, through_pipe):
    def letters_of(*parts):
        (path := tmp_path / "in.fa.gz").write_bytes(b"".join(parts))
        if not through_pipe:
            return next(read_fasta(path)).letters
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            return next(read_fasta(f"/dev/fd/{cat.stdout.fileno()}")).letters

    letters = decode(np.random.default_rng(0).integers(4, size=400_000)).encode()
    blocks, more = bgzf_blocks(b">a\n" + letters), bgzf_blocks(b"AC")
    assert letters_of(*blocks) == letters
    assert (
        letters_of(*blocks, *more) == letters_of(*blocks, gzip.compress(b"AC")) == letters + b"AC"
    )
    cuts = [blocks[:count] for count in range(1, len(blocks))]
    for cut in (*cuts, [*blocks, more[0]], [gzip.compress(b">a\n"), more[0]]):
        with pytest.raises(InputError, match="cut short"):
            letters_of(*cut)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b">a\n", "line 2: past the limit of 1,000 bases"),
        (b">a ", "line 1: past the limit of 1,000,000 characters per header"),
        (b">a\nAC\n1", "line 3: '1' is not a base"),
        (b"", "line 1: text before the first '>'"),
    ],
)
def test_a_huge_line_is_refused_without_being_held(tmp_path, start, message):
    (path := tmp_path / "in.fa.gz").write_bytes(
        gzip.compress(start) + gzip.compress(b"A" * 1_000_000) * 100
    )
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            list(read_fasta(path, max_bases=1000))
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_no_piece_of_a_long_line_is_a_header(tmp_path, monkeypatch):
    monkeypatch.setattr(sequences, "_BUFFER_BYTES", 4)
    monkeypatch.setattr(sequences, "MAX_HEADER_LENGTH", 4)
    for length in range(1, 30):
        with pytest.raises(InputError, match="line 3: '>' is not a base"):
            read(tmp_path, b">a\n%s\n%s>b\nAC\n" % (b"C" * 25, b"A" * length))


def test_coding():
    assert decode(encode(b"acgtuRACGTU-")) == "ACGTNNACGTNN"
    assert decode(reverse_complement(encode(b"AACnGU", u_is_t=True))) == "ACNGTT"
