"""Poison suits each type, and guard bands see a write on either side of a buffer."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

from hetbench.devices.discovery import open_device
from hetbench.devices.info import cpu_info
from hetbench.devices.memory.poison import POISONS, poisoned
from support import inventory, require

TYPES = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
TYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
POKE = """#include "hetbench.h"
KERNEL void poke(GLOBAL const u8 *source, GLOBAL u8 *target, i32 index) {
    target[index] = source[index];
}"""


@pytest.fixture(scope="module", params=["cuda", "opencl"])
def guarded(request):
    require(request.param)
    (device := open_device(inventory().preferred(request.param)[0])).guard_memory()
    return device


@pytest.mark.parametrize("dtype", [np.dtype(name) for name in TYPES], ids=str)
def test_one_poison_is_above_any_input_and_another_below(guarded, dtype):
    values = np.random.default_rng(0).integers(256, size=(500, dtype.itemsize), dtype=np.uint8)
    values = (values % 2 if dtype.kind == "b" else values).view(dtype)
    with np.errstate(invalid="ignore"):
        values = values[np.isfinite(values)]
    high, low, _ = (poisoned((), dtype, poison) for poison in POISONS)
    assert low <= values.min() and values.max() <= high
    guarded.reset()
    for poison in POISONS:
        guarded.begin_sample(poison)
        filled = guarded.download(guarded.empty(7, dtype))
        assert filled.tobytes() == poisoned((7,), dtype, poison).tobytes()
    assert guarded.stray_write() is None


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_from_one_band_to_another_is_seen_many_calls_later(guarded, seed):
    random = np.random.default_rng(seed)
    size, distance = int(random.integers(1, 5000)), int(random.integers(1, 4000))
    guarded.reset()
    program = guarded.compile_source(POKE)
    for index in (0, size - 1, size - 1 + distance if seed % 2 else -distance, 0, 0):
        guarded.begin_sample("high")
        with guarded.inspecting():
            buffers = guarded.empty(size, np.uint8), guarded.empty(size, np.uint8)
            guarded.launch(program, "poke", *buffers, np.int32(index), threads=1, block=1)
    side = "past the end" if seed % 2 else "before the start"
    named = (
        f"{distance:,} bytes {side} of poke's argument 'target', the buffer from test_guards.py:"
    )
    assert named in guarded.stray_write()
    guarded.reset()


def test_a_guarded_buffer_still_serves_the_drivers_own_calls(guarded):
    guarded.begin_sample("low")
    buffer, part = guarded.upload(np.arange(1024, dtype=np.uint32)), np.empty(2, np.uint32)
    guarded.synchronize()
    if guarded.info.backend == "cuda":
        from pycuda import gpuarray

        part = gpuarray.GPUArray(1024, np.uint32, gpudata=buffer.native)[512:514].get()
    else:
        import pyopencl

        pyopencl.enqueue_copy(guarded.queue, part, buffer.native[2048:])
    assert part.tolist() == [512, 513]


@pytest.mark.parametrize("is_before", [False, True])
def test_a_host_array_from_setup_has_bands(is_before):
    (device := open_device(cpu_info())).guard_memory()
    with device.inspecting():
        array = device.host_array((2, 3), np.float32)
    device.end_setup()
    assert device.stray_write() is None
    ctypes.memset(array.ctypes.data + (-1 if is_before else array.nbytes), 0, 1)
    assert "the host array from test_guards.py:" in device.stray_write()
