"""What hetbench reads out of nvcc's output. None of it needs a GPU."""

import struct

import numpy as np
import pytest

from hetbench import DeviceError
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import Slot, argument_layout, compile_cubin
from hetbench.devices.compilers.signatures import check_named, check_positional
from hetbench.devices.compilers.symbols import find_symbol, plain_name
from hetbench.devices.cuda.cupti import Activity, summarize
from support import require_program

SOURCE = """
namespace demo { namespace {
template <typename T, unsigned N> __global__ void sum(bool flag, float4 four, T start, T *out) {}
}}
"""
SYMBOLS = {
    "plain": "plain",
    "_Z4fillPf": "fill",
    "_Z4fillPi": "fill",
    "_ZN2ns3sumIfLj4EEEvPT_": "ns::sum<float, 4u>",
    "_ZN2ns3sumIdLj4EEEvPT_": "ns::sum<double, 4u>",
    "_ZN12_GLOBAL__N_16hiddenEi": "hidden",
    "_Z5applyIPFviEEvT_": "apply<void (*)(int)>",
}


def test_an_instance_is_emitted_and_its_parameters_are_read(tmp_path):
    require_program("nvcc")
    source = KernelSource(tmp_path / "plugin.py", text=SOURCE, options=["-std=c++20"])
    cubin = compile_cubin(source, "sm_90", "demo::sum<double, 2 + 2>")
    assert plain_name(cubin.instance) == "demo::sum<double, 4u>"
    slots = cubin.kernels[cubin.instance]
    assert slots == [(1, 1, False), (16, 16, False), (8, 8, True), (8, 8, False)]
    given = [(np.dtype(name), name == "f2") for name in ("?", "f4,f4,f4,f4", "f8", "f2")]
    assert argument_layout("sum", slots, given) == "1s" + "x" * 15 + "16s8sP"


def test_names_are_found_as_their_authors_wrote_them():
    assert {symbol: plain_name(symbol) for symbol in SYMBOLS} == SYMBOLS
    for name, wanted in {
        "plain": "plain",
        "hidden": "_ZN12_GLOBAL__N_16hiddenEi",
        "sum<double,4>": "_ZN2ns3sumIdLj4EEEvPT_",
        "fill(int *)": "_Z4fillPi",
        "apply": "_Z5applyIPFviEEvT_",
        "sum<int, 4>": None,
        "um<float, 4>": None,
    }.items():
        assert find_symbol(SYMBOLS, name) == wanted
    for name in ("fill", "sum"):
        with pytest.raises(DeviceError, match=rf"{name} is ambiguous.*\(float\*\); "):
            find_symbol(SYMBOLS, name)


def test_scalars_are_laid_out_as_a_c_struct_whether_given_whole_or_by_field():
    rng = np.random.default_rng(0)
    for _ in range(200):
        types = [np.dtype(name) for name in rng.choice(["u1", "i2", "f4", "i4", "f8"], 5)]
        slots = [Slot(one.itemsize, one.itemsize, one.kind == "f") for one in types]
        given, values = [(one, False) for one in types], [one.type(3) for one in types]
        packed = struct.pack("".join(one.char for one in types), *values)
        for declared in (slots, [Slot(len(packed), 8, False)]):
            layout = argument_layout("k", declared, given)
            assert struct.pack(layout, *(one.tobytes() for one in values)) == packed


@pytest.mark.parametrize(
    ("given", "phrase"),
    [
        (["i4", "i4"], "argument 2 as float32"),
        (["i4", "f8"], "argument 2 as float32"),
        (["i8", "f4"], "argument 1 as 4 bytes, and is given int64"),
        (["i4"], "takes 2 arguments, and is given 1"),
    ],
)
def test_arguments_that_the_kernel_would_misread_are_refused(given, phrase):
    slots = [Slot(4, 4, False), Slot(4, 4, True)]
    with pytest.raises(DeviceError, match=phrase):
        argument_layout("k", slots, [(np.dtype(name), False) for name in given])


def test_a_trace_counts_overlaps_once_and_gaps_not_at_all():
    first, second = "_ZN2ns3sumIfLj4EEEvPT_", "_ZN2ns3sumIdLj4EEEvPT_"
    spans = [(50, 60, first), (0, 20, first), (10, 30, second), (12, 14, "memset")]
    trace = summarize([Activity(*span) for span in spans])
    assert trace.seconds == 40e-9
    assert trace.kernels == {"ns::sum": 30e-9, "ns::sum #2": 20e-9, "memset": 2e-9}


def test_headers_with_guards_may_include_each_other(tmp_path):
    require_program("nvcc")
    (tmp_path / "a.h").write_text('#pragma once\n#include "b.h"\nextern "C" __global__ void a() {}')
    (tmp_path / "b.h").write_text('#pragma once\n#include "a.h"\nextern "C" __global__ void b() {}')
    assert sorted(compile_cubin(KernelSource(tmp_path / "a.h"), "sm_90").kernels) == ["a", "b"]


def test_a_buffer_may_be_passed_as_a_fixed_width_integer():
    source, buffer = "void k(uint64_t address) {}", (np.dtype("f4"), True)
    check_positional(source, "k", [buffer])
    assert check_named(source, "k", {"address": buffer}) == ["address"]
