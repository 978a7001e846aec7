"""A damaged cache mends itself, and one that cannot be written is named."""

import errno
import os
import pathlib
import random
import shutil

import numpy as np
import pytest

import hetbench
from damage import harm_files, harmed, trials
from hetbench import InputError, InputWarning
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import compile_cubin
from hetbench.devices.discovery import open_device
from hetbench.devices.info import cpu_info
from hetbench.jit import compiling_ahead, jit
from hetbench.plugin import numba_cache
from hetbench.plugin.problem import save_answer
from hetbench.plugin.registry import load_plugin
from hetbench.session import ceilings
from hetbench.session.answer_cache import AnswerCache
from hetbench.support import cache
from in_process import bench_in_process
from support import ROOT, assert_refused, require, require_program

PLUGIN = """
import numpy as np
import hetbench

KERNEL = "__kernel void k(__global long *x) { x[get_global_id(0)] += 1; }"
toy = hetbench.Benchmark("toy", cache_answers=True)

@toy.inputs
def inputs(): return {"x": np.arange(64)}

@toy.reference
def reference(x): return x + 1

@toy.variant(backend="cpu")
def plain_numba(x):
    import compiled
    return compiled.add(x)

@toy.variant(backend="opencl")
def opencl(x, device):
    device.launch(device.compile_source(KERNEL), "k", x := device.upload(x), threads=64, block=8)
    return device.download(x)
"""
COMPILED = """
import numba
@numba.njit(cache=True)
def add(x):
    y = x.copy()
    for i in range(len(y)): y[i] += 1
    return y
"""


@pytest.fixture
def full_cache(empty_cache, monkeypatch):
    """Call it, and no file in the cache can be written. Permissions would not stop root."""
    open_path, open_descriptor = pathlib.Path.open, os.open

    def refuse(path, is_written):
        if is_written and pathlib.Path(path).is_relative_to(empty_cache):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def path_open(path, mode="r", *arguments, **options):
        refuse(path, "r" not in mode)
        return open_path(path, mode, *arguments, **options)

    def os_open(path, flags, *arguments, **options):
        refuse(path, flags & os.O_CREAT)
        return open_descriptor(path, flags, *arguments, **options)

    def fill():
        monkeypatch.setattr(pathlib.Path, "open", path_open)
        monkeypatch.setattr(os, "open", os_open)

    return fill


def double(x):
    return 2 * x


def test_any_damage_to_an_answer_or_to_ceilings_is_noticed(empty_cache, tmp_path, monkeypatch):
    answers = AnswerCache(load_plugin("motif_pb"))
    save_answer(tmp_path / "answer.npz", {"a": np.arange(9), "b": np.ones(3)})
    answers.store("input", tmp_path, set())
    (answer,) = empty_cache.glob("answers/*")
    monkeypatch.setattr(ceilings, "call_in_subprocess", lambda *_, **__: {"copy": 1e9})
    ceilings.measure_ceilings(cpu_info(), print)
    (rates,) = empty_cache.glob("ceilings/*")
    for _ in trials(answer, 300):
        assert not answers.fetch("input", tmp_path)
    for _ in trials(rates, 30):
        assert ceilings.cached_ceilings(cpu_info(), hetbench.usable_cores()) == {}
    assert answers.fetch("input", tmp_path)
    assert ceilings.cached_ceilings(cpu_info(), hetbench.usable_cores()) == {"copy": 1e9}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_damaged_numba_code_is_compiled_again_once(empty_cache, monkeypatch, suffix):
    monkeypatch.setattr(numba_cache, "folder_for", lambda _: empty_cache)

    def is_loaded():
        compiled = jit(double)
        assert compiled(21) == 42
        return bool(compiled.stats.cache_hits)

    assert not is_loaded()
    for seed in range(9):
        assert harm_files(empty_cache.rglob(f"*.{suffix}"), random.Random(seed)) == 1
        assert [is_loaded(), is_loaded()] == [False, True]
    assert len(list(empty_cache.rglob("*.nbc"))) == 1


def test_a_file_of_zeros_is_left_alone_and_does_not_hang_the_tests(tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(9))
    assert harm_files([tmp_path / "zeros"], random.Random(0)) == 0
    with pytest.raises(AssertionError, match="zeroing"):
        harmed(bytes(9), "zeroed", random.Random(0))


def test_damaged_c_code_and_cubins_are_compiled_again(empty_cache, tmp_path):
    require_program("nvcc")
    (tmp_path / "f.c").write_text("int f(int x) { return 2 * x; }")
    source = KernelSource(tmp_path / "k.py", text='extern "C" __global__ void k(int n) {}')

    def results():
        cpu, cubin = open_device(cpu_info()), compile_cubin(source, "sm_90")
        return cpu.call(cpu.compile(tmp_path / "f.c"), "f", np.int32(21)), cubin.kernels

    expected = results()
    entries = list(empty_cache.glob("*/*.build"))
    assert harm_files(entries, random.Random(0)) == 2
    assert results() == expected == (42, {"k": [(4, 4, False)]})
    for entry in entries:
        assert cache.read_entry(entry)
        for _ in trials(entry, 60):
            assert cache.read_entry(entry) is None


def test_what_drivers_and_libraries_wrote_is_mended_too(empty_cache, tmp_path, monkeypatch):
    require("opencl")
    monkeypatch.delenv("POCL_CACHE_DIR", raising=False)
    (tmp_path / "toy.py").write_text(PLUGIN)
    (tmp_path / "compiled.py").write_text(COMPILED)

    def statuses():
        run = hetbench.compare(tmp_path / "toy.py", variants=["plain_numba", "opencl"], quick=True)
        return [row.reason or row.status for row in run.results]

    assert statuses() == ["verified"] * 2
    files = [file for file in empty_cache.rglob("*") if file.name != cache.CHECKSUM_LIST]
    assert {".nbi", ".nbc", ".answer"} <= {file.suffix for file in files}
    harm_files(files, random.Random(0))
    assert statuses() == ["verified"] * 2
    os.utime(tmp_path / "compiled.py", (1, 1))  # numba compiles again, into the same folder
    assert statuses() == ["verified"] * 2
    assert len(list(empty_cache.glob("numba/*/plain/*/*.nbc"))) == 1


def test_only_changed_files_of_another_program_are_dropped(tmp_path):
    def fill(folder):
        for name in ("a/code", "a/index", "b/code"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(name)
        cache.note_written(folder)

    def left(folder):
        cache.drop_damaged(folder)
        return sorted(str(file.relative_to(folder)) for file in folder.glob("*/*"))

    fill(folder := tmp_path / "cache")
    assert len(left(shutil.copytree(folder, tmp_path / "copy"))) == 3
    (folder / "a/draft").write_text("as numba and PoCL replace a file")
    (folder / "a/draft").replace(folder / "a/index")
    cache.note_written(folder)
    assert len(left(folder)) == 3
    for name, kept in (("a/code", ["b/code"]), (cache.CHECKSUM_LIST, [])):
        (folder / name).write_text("")
        assert left(folder) == kept
        fill(folder)
        assert len(left(folder)) == 3


def test_code_that_cannot_be_stored_still_runs_with_a_warning(empty_cache, full_cache, monkeypatch):
    monkeypatch.setattr(numba_cache, "_folders", {})
    full_cache()
    with (
        pytest.warns(InputWarning, match=f"{empty_cache}: .*No space left.*HETBENCH_CACHE"),
        compiling_ahead(double, {"part": "a part"}, 1, is_quiet=True),
    ):
        assert jit(double)(21) == 42
    assert not [file for file in empty_cache.rglob("*") if file.is_file()]


def test_an_answer_that_cannot_be_cached_only_gets_a_warning(empty_cache, full_cache, tmp_path):
    answers = AnswerCache(load_plugin("motif_pb"))
    save_answer(tmp_path / "answer.npz", {"a": np.ones(1)})
    full_cache()
    with pytest.warns(InputWarning, match=f"{empty_cache}: .*No space left.*HETBENCH_CACHE"):
        answers.store("input", tmp_path, set())


def test_a_worker_that_cannot_write_the_cache_fails_no_variant(empty_cache):
    empty_cache.mkdir()
    (empty_cache / "c").touch()  # where the folder of compiled C should be
    flags = ("--variant=c", "--quick", "-prows=2")
    done = bench_in_process("compare", "--plugin", ROOT / "examples/softmax.py", *flags)
    assert_refused(done, f"{empty_cache}: cannot write in the cache", "HETBENCH_CACHE")
    assert "failed" not in done.stdout


def test_bad_input_is_not_blamed_on_the_cache_that_holds_the_output(empty_cache):
    output = hetbench.cache_folder() / "out"
    with pytest.raises(InputError, match=r"^bad reads$"), hetbench.write_whole(output):
        raise InputError("bad reads")
