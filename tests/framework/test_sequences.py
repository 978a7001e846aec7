import bz2
import gzip
import lzma

import numpy as np
import pytest

from hetbench import InputError
from hetbench.sequences import decode, encode, read_fasta, reverse_complement


def read(tmp_path, content, name="in.fa", **options):
    (tmp_path / name).write_bytes(content)
    return [
        (record.header.strip(), record.letters) for record in read_fasta(tmp_path / name, **options)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_any_wrapping_and_line_ending_gives_the_same_records(tmp_path, seed):
    random = np.random.default_rng(seed)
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
    ],
)
def test_errors_name_the_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, max_bases=11)


def test_coding():
    assert decode(encode(b"acgtuRACGTU-")) == "ACGTNNACGTNN"
    assert decode(reverse_complement(encode(b"AACnGU", u_is_t=True))) == "ACNGTT"
