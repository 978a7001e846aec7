"""Launch shapes, shared memory, scalars and compiler options, on each back end."""

from contextlib import suppress

import ml_dtypes
import numpy as np
import pytest

from hetbench import DeviceError, InputWarning, Shared

HEAD = '#include "hetbench.h"\n'
PLACES = """
KERNEL void places(u32 width, u32 height, u32 depth, GLOBAL u32 *out) {
    u32 x = thread_in_grid(), y = thread_in_grid_y(), z = thread_in_grid_z();
    if (x < width && y < height && z < depth)
        out[(z * height + y) * width + x] = 1000 * block_in_grid_y() + thread_in_block_z();
}
"""
REVERSE = """
DEVICE void reverse_through(GLOBAL u32 *values, u32 count, LOCAL u32 *scratch) {
    for (u32 i = thread_in_block(); i < count; i += 32) scratch[i] = values[i];
    sync_block();
    for (u32 i = thread_in_block(); i < count; i += 32) values[i] = scratch[count - 1 - i];
}
#ifdef __CUDACC__
KERNEL void reverse(u32 *values, u32 count) {
    extern __shared__ u32 scratch[];
    reverse_through(values, count, scratch);
}
#else
KERNEL void reverse(GLOBAL u32 *values, u32 count, LOCAL u32 *scratch) {
    reverse_through(values, count, scratch);
}
#endif
"""
SCALARS = """
typedef struct { u8 tag; float scale; } Scale;
KERNEL void scalars(u8 eight, u16 bits, Scale by, float4 four, u16 other, GLOBAL float *out) {
    out[0] = eight, out[1] = bits, out[2] = by.tag * by.scale, out[3] = four.w, out[4] = other;
}
"""
CPLUSPLUS = """
#include <cstdio>
#include <cuda_fp16.h>
__constant__ float offsets[2];
namespace demo {
template <typename T, unsigned STEP = 1>
__global__ void add(T *out, T amount) { *out += STEP * amount; }
}
static __global__ void widen(float *out, __half value) { *out = __half2float(value) + offsets[1]; }
__global__ void fill(float *out) { *out = 1; }
__global__ void fill(int *out) { *out = 2; }
int main() { demo::add<float><<<1, 1>>>(nullptr, 1); puts("never runs"); }
"""


def only_on_cuda(accelerator):
    if accelerator.info.backend != "cuda":
        pytest.skip("CUDA only")


@pytest.mark.parametrize(
    ("threads", "block"), [((7, 5, 3), (4, 2, 2)), ((7, 5), (4, 2)), ((7, 5), 4), (7, (4, 1, 1))]
)
def test_threads_and_blocks_have_up_to_three_dimensions(accelerator, threads, block):
    sizes, own = ((*np.atleast_1d(one), 1, 1)[:3] for one in (threads, block))
    out = accelerator.empty(sizes[::-1], np.uint32)
    program = accelerator.compile_source(HEAD + PLACES)
    accelerator.launch(program, "places", *np.uint32(sizes), out, threads=threads, block=block)
    z, y, _ = np.indices(sizes[::-1])
    assert np.array_equal(accelerator.download(out), 1000 * (y // own[1]) + z % own[2])


def test_a_shape_that_cannot_work_says_why(accelerator):
    program = accelerator.compile_source(HEAD + PLACES)
    arguments = (*np.uint32([1, 1, 1]), accelerator.empty(1, np.uint32))
    for shape, phrase in (
        ({"threads": 1, "block": (512, 512)}, "blocks of 512 × 512 threads"),
        ({"threads": 1, "block": (-1, -1)}, "blocks of -1 × -1 threads"),
        ({"threads": (1, 1, 1, 1), "block": 1}, "1 to 3 dimensions"),
        ({"threads": 1, "block": 1, "shared_bytes": 1 << 30}, "shared memory|hetbench.Shared"),
    ):
        with pytest.raises(DeviceError, match=phrase):
            accelerator.launch(program, "places", *arguments, **shape)


@pytest.mark.parametrize("size", [400, 100 << 10])
def test_shared_memory_is_sized_at_the_launch(accelerator, size):
    size = min(size, accelerator.max_dynamic_shared_bytes - 1024)
    program, values = accelerator.compile_source(HEAD + REVERSE), np.arange(size // 4, dtype="u4")
    buffer, shape = accelerator.upload(values), {"threads": 32, "block": 32}
    arguments = (program, "reverse", buffer, np.uint32(len(values)))
    accelerator.launch(*arguments, Shared(size), **shape)
    assert np.array_equal(accelerator.download(buffer), values[::-1])
    with pytest.raises(DeviceError, match="bytes of shared memory"):
        accelerator.launch(*arguments, Shared(1 << 30), **shape)
    if accelerator.info.backend == "cuda":
        accelerator.launch(*arguments, shared_bytes=size, **shape)
        assert np.array_equal(accelerator.download(buffer), values)


def test_small_floats_structs_and_vectors_pass_by_value(accelerator):
    scale = np.array((3, 0.5), np.dtype([("tag", "u1"), ("scale", "f4")], align=True))[()]
    four = np.float32([1, 2, 3, 4]).view("f4,f4,f4,f4")[0]
    eight, half, brain = ml_dtypes.float8_e4m3fn(1), np.float16(1), ml_dtypes.bfloat16(1)
    out, program = accelerator.empty(5, np.float32), accelerator.compile_source(HEAD + SCALARS)
    accelerator.launch(program, "scalars", eight, half, scale, four, brain, out, threads=1, block=1)
    assert accelerator.download(out).tolist() == [0x38, 0x3C00, 1.5, 4, 0x3F80]


def test_options_and_include_folders_reach_the_compiler(accelerator, tmp_path):
    (folder := tmp_path / "a folder").mkdir()
    kernel = "KERNEL void f(GLOBAL u32 *out) { *out = base() + EXTRA; }"
    text = f'{HEAD}#include <base.h>\n#include "base.h"\n// caf\xe9\n{kernel}'
    (path := tmp_path / f"kernel{accelerator.suffix}").write_text(text, "latin-1")
    for base, settings in (
        (10, {"options": ["-DEXTRA=1"], "include": [folder]}),
        (20, {"options": f"-D EXTRA -I '{folder}'"}),
        (30, {"options": ["-DEXTRA=1"], "include": [folder]}),
    ):
        (folder / "base.h").write_text(f"#pragma once\nDEVICE u32 base() {{ return {base}; }}")
        accelerator.reset()
        out = accelerator.empty(1, np.uint32)
        accelerator.launch(accelerator.compile(path, **settings), "f", out, threads=1, block=1)
        assert accelerator.download(out)[0] == base + 1
    with pytest.raises(DeviceError, match="does not compile"):
        accelerator.compile(path, options="-DEXTRA=1 --no-such-option", include=folder)
    with pytest.raises(DeviceError, match="absent: no such include folder"):
        accelerator.compile(path, include=tmp_path / "absent")


def test_a_float_behind_a_typedef_is_checked(accelerator):
    program = accelerator.compile_source(HEAD + "typedef float real;\nKERNEL void f(real scale) {}")
    with pytest.warns(InputWarning, match=r"f takes scale as real"), suppress(DeviceError):
        accelerator.launch(program, "f", np.int32(1), threads=1, block=1)  # CUDA also refuses it


def test_cplusplus_kernels_go_by_their_plain_names(accelerator):
    only_on_cuda(accelerator)
    program = accelerator.compile_source(CPLUSPLUS)

    def result(name, dtype, *scalars):
        out = accelerator.zeros(1, dtype)
        accelerator.launch(program, name, out, *scalars, threads=1, block=1)
        return accelerator.download(out)[0]

    for name in ("add", "add<float>", "demo::add<float, 1>"):
        assert result(name, np.float32, np.float32(2)) == 2
    assert result("demo::add<double, 3>", np.float64, np.float64(2)) == 6
    offsets = accelerator.variable(program, "offsets", np.float32)
    accelerator.upload(np.float32([0, 10]), into=offsets)
    assert result("widen", np.float32, np.float16(1.5)) == 11.5
    assert result("fill(int*)", np.int32) == 2
    with pytest.raises(DeviceError, match="fill is ambiguous"):
        result("fill", np.int32)
    with pytest.raises(DeviceError, match="argument 2 as float32"):
        result("add", np.float32, np.float64(2))
