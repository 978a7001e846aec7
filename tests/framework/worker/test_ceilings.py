"""The kernels that measure a device's ceilings do all the work that is counted for them."""

import json

import numpy as np
import pytest

from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import compile_cubin
from hetbench.worker.ceilings import tensor_cores
from hetbench.worker.ceilings.on_accelerator import KERNELS
from in_process import bench_in_process
from support import ROOT, require, require_program


def hash32(words):
    words = (words ^ words >> 16) * np.uint32(0x7FEB352D)
    return (words ^ words >> 15) * np.uint32(0x846CA68B)


def test_the_probes_kernels(accelerator):
    program = accelerator.compile(KERNELS, {"COUNTERS": 2})
    table, sinks = accelerator.empty(512, np.uint32), accelerator.empty(64, np.uint32)

    def launch(name, *arguments, threads=64):
        accelerator.launch(program, name, *arguments, threads=threads, block=16)
        return accelerator.download(arguments[-1])

    words = launch("fill", table, threads=512).copy()
    assert np.array_equal(launch("copy", table, sinks, threads=16), words[:64])
    states, counters = np.arange(64, dtype=np.uint32), hash32(np.arange(128, dtype=np.uint32))
    sums = np.bitwise_xor.reduce(words.reshape(64, 2, 4), axis=2).sum(axis=1, dtype=np.uint32)
    for _ in range(5):
        states += sums[hash32(states) >> 4 & 63]
        counters += np.array([int(counter).bit_count() for counter in counters], np.uint32)
    assert np.array_equal(launch("chase", table, np.uint32(63), np.uint32(5), sinks), states)
    assert np.array_equal(launch("count_bits", np.uint32(5), sinks), counters[::2] ^ counters[1::2])


def test_measured_ceilings_give_the_table_a_share(tmp_path):
    require("opencl")
    measured = bench_in_process("devices", "--measure").stdout
    assert all(name in measured for name in ("random_read", "float32", "float64"))
    nbody = ("--plugin", ROOT / "examples/nbody.py", "-pbodies=64", "--variant=opencl", "--quick")
    table = bench_in_process("compare", *nbody, "--html", tmp_path / "nbody.html").stdout
    assert "GFLOP/s" in table and "% of float32" in table
    assert "roof of opencl:0" in (tmp_path / "nbody.html").read_text()
    arguments = (
        "--plugin=motif_pb",
        "-pbases=60",
        "--variant=cpu",
        "--variant=opencl",
        "--processes=2",
        "--quick",
    )
    done = bench_in_process("compare", *arguments, "--json", tmp_path / "run.json")
    assert "of popcount ceiling" in done.stdout
    for row in json.loads((tmp_path / "run.json").read_text())["results"]:
        assert (row["work"], len(row["samples"]["total"])) == (920 * 920 * 4, 2)
        assert row["ceiling_rate"] > 0


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_floating_point_probes_do_every_multiply_add(accelerator, precision):
    program, sinks = accelerator.compile(KERNELS, {"COUNTERS": 2}), accelerator.empty(16, np.uint32)
    accelerator.launch(program, precision, np.uint32(4), sinks, threads=16, block=16)
    sums = np.add.outer(np.arange(16.0), np.arange(2))
    for _ in range(4):
        sums = sums * 0.75 + 1
    assert np.array_equal(accelerator.download(sinks), 1024 * sums.sum(axis=1))


def test_the_tensor_cores_probes_do_every_multiply_add(accelerator):
    if accelerator.info.backend != "cuda":
        pytest.skip("only CUDA reaches the tensor cores")
    sinks = accelerator.empty(512, np.float32)
    portable = accelerator.compile(tensor_cores.KERNELS, {"SUMS": tensor_cores.SUMS})
    for program in (tensor_cores.compile_probes(accelerator), portable):
        for name in tensor_cores.types_of(accelerator.compute_capability):
            operations = tensor_cores.multiply(accelerator, program, name, sinks, steps=16)
            assert operations == 2 * accelerator.download(sinks).sum(dtype=float)


@pytest.mark.parametrize("capability", [80, 89, 90])
def test_nvcc_compiles_a_probe_for_each_type_of_the_tensor_cores(capability):
    require_program("nvcc")
    options = [tensor_cores.HOPPER_OPTIONS] if capability == tensor_cores.HOPPER else []
    source = KernelSource(tensor_cores.KERNELS, {"SUMS": tensor_cores.SUMS}, options=options)
    wanted = {f"multiply_{name}" for name in tensor_cores.types_of(capability)}
    assert set(compile_cubin(source, f"sm_{capability}").kernels) == wanted
