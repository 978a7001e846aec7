"""The aligner with damaged files, a cache that cannot be written, and a card that is too small."""

import dataclasses
import random
import shutil
from unittest import mock

import pytest

from align_bwamem.common import tables
from align_bwamem.index import remembered, store
from align_bwamem.index.names import SUFFIXES, index_paths
from align_bwamem.index.store import find_index, index_reference
from damage import harm_files, trials
from hetbench import DeviceMemoryError, InputError, InputWarning, Inventory
from hetbench.devices.opencl.device import OpenClDevice
from hetbench.support.errors import CacheError
from hetbench.tools import runner
from in_process import bench_in_process
from read_sets import INPUTS, read_set
from support import assert_refused, inventory, require


@pytest.fixture
def reference(tmp_path, monkeypatch):
    monkeypatch.setattr(remembered, "FINE_TICK_NS", 0)  # so that new files are remembered
    monkeypatch.setattr(remembered, "COARSE_TICK_NS", 0)
    return shutil.copyfile(INPUTS / "ref_iupac.fa", tmp_path / "ref.fa")


def what_aligning_uses(index):
    arrays = (index.smaller, index.bwt, index.samples, index.genome.packed)
    contigs = [(one.name, one.offset, one.length) for one in index.genome.contigs]
    return index.primary, index.sample_step, contigs, [array.tobytes() for array in arrays]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_damaged_index_is_refused_or_gives_the_same(reference, monkeypatch, suffix):
    index_reference(reference)
    sound, refused = what_aligning_uses(find_index(reference)), 0
    monkeypatch.setattr(remembered, "FINE_TICK_NS", 10**12)  # the trials come within one tick
    for _ in trials(index_paths(reference)[suffix], 45):
        try:
            assert what_aligning_uses(find_index(reference)) == sound
        except InputError as error:
            refused += suffix in str(error) and "bench index" in str(error)
    assert refused >= 25


def test_a_cached_index_and_its_notes_mend_themselves(reference, empty_cache):
    sound, rng = what_aligning_uses(find_index(reference)), random.Random(0)
    files = [file for file in empty_cache.glob("align_bwamem/**/*") if file.suffix != ".lock"]
    assert len(files) == len(SUFFIXES) + 4  # the sums, and a folder with two notes
    for some in [*([file] for file in files), files]:
        harm_files(some, rng)
        assert what_aligning_uses(find_index(reference)) == sound


def test_an_index_beside_the_reference_needs_no_cache(reference, monkeypatch):
    index_reference(reference)
    monkeypatch.setenv("HETBENCH_CACHE", str(reference / "cache"))
    with pytest.warns(InputWarning, match=r"cannot write in the cache.*HETBENCH_CACHE"):
        assert find_index(reference).genome.length == 5000


@pytest.mark.filterwarnings("ignore::hetbench.InputWarning")
@pytest.mark.parametrize("failing", ["cache_path", "write_index"])
def test_an_index_is_built_although_the_cache_cannot_hold_it(
    reference, empty_cache, monkeypatch, failing
):
    with monkeypatch.context() as patch:
        patch.setattr(store, failing, mock.Mock(side_effect=CacheError("no room")))
        with pytest.warns(InputWarning, match="each run builds it again: no room"):
            in_memory = find_index(reference)
    monkeypatch.setenv("HETBENCH_CACHE", str(reference / "cache"))
    assert bench_in_process("index", reference).returncode == 0
    assert what_aligning_uses(in_memory) == what_aligning_uses(find_index(reference))


def test_a_card_that_is_too_small_gives_way_to_the_cpu(monkeypatch):
    require("opencl")
    card = dataclasses.replace(inventory().preferred("opencl")[0], is_gpu=True, identity="card")
    devices = Inventory([inventory().named("cpu"), card])
    monkeypatch.setattr(runner, "cuda_devices_here", list)
    monkeypatch.setattr(runner, "find_devices", lambda *_, **__: devices)
    monkeypatch.setattr(OpenClDevice, "free_bytes", lambda _: 1000)
    arguments = ("align", INPUTS / "ref.fa", INPUTS / "ok.fq", INPUTS / "ok.fq", "-I300")
    done, expected = bench_in_process(*arguments), bench_in_process(*arguments, "--variant=cpu")
    assert "using cpu on cpu, as opencl on opencl:0 cannot run: the index needs" in done.stderr
    records = [
        [line for line in one.stdout.splitlines() if line[:3] != "@PG"] for one in (done, expected)
    ]
    assert (done.returncode, records[0]) == (0, records[1])
    assert_refused(bench_in_process(*arguments, "--variant=opencl"), "the index needs at least")


def test_the_limit_on_one_buffer_is_named_when_it_is_the_cause():
    problem, cpu = read_set("repeat_rich").problem(), runner.open_device(inventory().named("cpu"))
    with pytest.raises(DeviceMemoryError, match=r"in one buffer, and OpenCL's limit on cpu is 0.0"):
        tables.choose_layout(problem, cpu, 1, max_buffer_bytes=1000)
