"""Inflating on several threads gives what one thread gives, for whole and for damaged files."""

import gzip
from unittest import mock

import numpy as np
import pytest

from align_bwamem.io import inflating
from align_bwamem.io.inflating import Cores, open_inflating
from hetbench import InputError
from in_process import bench_in_process
from read_sets import INPUTS, without_program
from support import bgzf_blocks

MANY = Cores(threads=24, uses_gpu=lambda: True)
TEXT = np.random.default_rng(0).choice(list(b"ACGT\n"), 600_000).astype(np.uint8).tobytes()
PACKERS = {
    "bgzf": lambda text: b"".join(bgzf_blocks(text, 20_000)),
    "gzip": lambda text: gzip.compress(text[:1000], 1) + gzip.compress(text[1000:], 1),
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(inflating, "MIN_FILE_BYTES", 0)
    monkeypatch.setattr(inflating, "PIECE_BYTES", 100_000)


def outcome(path, cores):
    try:
        with open_inflating(path, cores) as stream:
            return b"".join(iter(lambda: stream.read(70_000), b""))
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("kind", PACKERS)
def test_a_whole_file_needs_no_help_from_the_ordinary_reader(tmp_path, kind):
    for text in (TEXT, TEXT[:199_900], b""):
        (tmp_path / "in.gz").write_bytes(PACKERS[kind](text))
        assert b"".join(inflating._in_parallel(tmp_path / "in.gz", MANY)) == text


@pytest.mark.parametrize("kind", PACKERS)
def test_an_unusual_or_damaged_file_is_judged_as_by_one_thread(tmp_path, kind):
    whole, random, path = PACKERS[kind](TEXT), np.random.default_rng(1), tmp_path / "in.gz"
    more = gzip.compress(TEXT[:9000])
    for content, text in [(whole + more, TEXT + TEXT[:9000]), (whole + bytes(99), TEXT)]:
        path.write_bytes(content)
        assert outcome(path, MANY) == text
    cut = [whole[:end] for end in (12, -1, -8, -30, *random.integers(40, len(whole) - 40, 2))]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]
        for at in (-6, *random.integers(40, len(whole) - 40, 2))
    ]
    for content in (*cut, *flipped, whole + more[:10], whole + more[:300], whole + b"j"):
        path.write_bytes(content)
        assert outcome(path, MANY) == outcome(path, Cores())
        assert isinstance(outcome(path, Cores()), str)


def test_rapidgzip_gets_only_spare_cores(tmp_path):
    (path := tmp_path / "in.gz").write_bytes(gzip.compress(b"A"))
    for cores in (MANY._replace(files=2), MANY._replace(threads=16), Cores(threads=64)):
        assert inflating._in_parallel(path, cores) is None


def test_the_command_inflates_bgzf_by_blocks(monkeypatch):
    def records(threads):
        monkeypatch.setattr("align_bwamem.pipeline.source.usable_threads", lambda _: threads)
        done = bench_in_process("align", "--variant=cpu", INPUTS / "ref.fa", INPUTS / "bgzip.fq.gz")
        return without_program(done.stdout.encode())

    monkeypatch.setattr(inflating, "_inflate_run", spy := mock.Mock(wraps=inflating._inflate_run))
    alone = records(1)
    assert not spy.called
    assert records(4) == alone != []
    assert spy.called
