import numpy as np
import pytest

from hetbench import DeviceError, InputWarning
from hetbench.devices.base import PIECE_BYTES
from support import TOYS


@pytest.mark.parametrize("shape", [(0,), (1,), (7, 3), (PIECE_BYTES + 5,)])
def test_arrays_come_back_as_they_went(accelerator, shape):
    array = np.random.default_rng(1).integers(1 << 16, size=shape, dtype=np.uint16)
    buffer = accelerator.upload(array)
    assert np.array_equal(accelerator.download(buffer), array)
    assert np.array_equal(accelerator.download(buffer, shape[0] // 2), array[: shape[0] // 2])


def test_a_sample_is_poisoned_and_resident_data_is_not(accelerator):
    resident = accelerator.upload(np.arange(100, dtype=np.uint8))
    accelerator.end_setup()
    for poison in (7, 9):
        accelerator.begin_sample(poison)
        assert set(accelerator.download(accelerator.empty(100, np.uint8))) == {poison}
        assert set(accelerator.download(accelerator.zeros(100, np.uint8))) == {0}
    assert accelerator.download(resident).tolist() == list(range(100))


def test_a_compile_error_names_the_included_file_and_line(accelerator, tmp_path):
    (tmp_path / "part.h").write_text('#include "hetbench.h"\n\nKERNEL void f() { nonsense; }\n')
    (tmp_path / "whole.h").write_text('#include "part.h"\n')
    with pytest.raises(DeviceError, match=r"part\.h[:(]3.*nonsense"):
        accelerator.compile(tmp_path / "whole.h")


def test_an_edited_include_is_not_served_from_the_cache(accelerator, tmp_path):
    kernel = "KERNEL void f(GLOBAL u32 *out) { *out = VALUE; }"
    (tmp_path / "whole.h").write_text(f'#include "hetbench.h"\n#include "part.h"\n{kernel}')
    for value in (1, 2):
        (tmp_path / "part.h").write_text(f"#define VALUE {value}")
        device = type(accelerator)(accelerator.info, 1)
        out = device.empty(1, np.uint32)
        device.launch(device.compile(tmp_path / "whole.h"), "f", out, threads=1, block=1)
        assert device.download(out)[0] == value


def test_a_python_number_is_refused_as_an_argument(accelerator):
    program = accelerator.compile(TOYS / "square.h", {"SKIPPED": 0})
    buffer = accelerator.empty(1, np.int64)
    with pytest.raises(TypeError, match="argument 2 of square"):
        accelerator.launch(program, "square", buffer, 1, buffer, threads=1, block=1)


def test_a_launch_that_cannot_work_says_why(accelerator):
    program = accelerator.compile_source('#include "hetbench.h"\nKERNEL void idle(u32 count) {}')
    with pytest.raises(DeviceError, match="has no kernel 'idel'"):
        accelerator.launch(program, "idel", np.uint32(1), threads=1, block=1)
    with pytest.raises(DeviceError, match="blocks of 0 threads"):
        accelerator.launch(program, "idle", np.uint32(1), threads=1, block=0)
    with pytest.raises(DeviceError, match="takes 1 arguments, and is given 0"):
        accelerator.launch(program, "idle", threads=1, block=1)


def test_a_macro_may_stand_for_several_parameters(accelerator):
    kernel = "#define BOTH u32 a, u32 b\nKERNEL void pair(u32 n,\n    BOTH) {}"
    program = accelerator.compile_source(f'#include "hetbench.h"\n{kernel}')
    accelerator.take_spans()
    accelerator.launch(program, "pair", *np.uint32([1, 2, 3]), threads=1, block=1)
    assert [span.name for span in accelerator.take_spans()] == ["pair"]
    with pytest.raises(DeviceError, match="no plain declaration of pair"):
        accelerator.launch(program, "pair", dict.fromkeys("nab", np.uint32(1)), threads=1, block=1)


def test_arguments_are_checked_against_a_plain_declaration(accelerator):
    kernel = "KERNEL void fill(GLOBAL float *RESTRICT out,  // in (metres)\n const u32 n) {}"
    program = accelerator.compile_source(f'#include "hetbench.h"\n{kernel}')
    singles, doubles = (accelerator.empty(1, dtype) for dtype in (np.float32, np.float64))
    for wrong in (np.int64(1), np.float32(1), singles):
        with pytest.raises(DeviceError, match=r"fill takes n as u32, .* pass np.uint32"):
            accelerator.launch(program, "fill", singles, wrong, threads=1, block=1)
    with pytest.warns(InputWarning, match=r"out as float \*, and is given a buffer of float64"):
        accelerator.launch(program, "fill", doubles, np.int32(1), threads=1, block=1)


NAMED = """
#include "hetbench.h"
typedef COUNT_TYPE Count;
typedef struct {
    u64 offset;  // a comment; with punctuation, too
    float scale;
} Line;
KERNEL void apply(Count count, Line line, GLOBAL const u8 *in, GLOBAL float *out) {
    u32 i = thread_in_grid();
    if (i < count) out[i] = line.offset + line.scale * in[i];
}
"""
LINE = np.dtype([("offset", np.uint64), ("scale", np.float32)], align=True)


@pytest.fixture
def named_launch(accelerator):
    program = accelerator.compile_source(NAMED, {"COUNT_TYPE": "u32"})
    program.checked.clear()
    arguments = {
        "out": accelerator.empty(3, np.float32),
        "line": np.array([(100, 0.5)], LINE)[0],
        "in": accelerator.upload(np.uint8([2, 4, 6])),
        "count": np.uint32(3),
    }
    return arguments, lambda given: accelerator.launch(program, "apply", given, threads=3, block=4)


def test_arguments_by_name_may_come_in_any_order_and_include_a_struct(accelerator, named_launch):
    arguments, launch = named_launch
    launch(arguments)
    assert accelerator.download(arguments["out"]).tolist() == [101, 102, 103]


def test_arguments_by_name_must_match_exactly(accelerator, named_launch):
    arguments, launch = named_launch
    swapped = np.dtype([("scale", np.float32), ("offset", np.uint64)], align=True)
    for change, phrase in (
        ({"extra": np.uint32(0)}, "takes count, line, in, out; missing or unknown: extra"),
        ({"count": np.int32(3)}, "count as Count, and is given np.int32"),
        ({"count": accelerator.empty(1, np.uint32)}, "count as Count, and is given a buffer"),
        ({"line": np.zeros(1, swapped)[0]}, "line as Line"),
        ({"line": np.uint64(0)}, "line as Line"),
        ({"in": arguments["out"]}, r"in as u8 \*, and is given a buffer of float32"),
    ):
        with pytest.raises(DeviceError, match=phrase):
            launch(arguments | change)
    with pytest.raises(DeviceError, match="missing or unknown: count, in, line"):
        launch({"out": arguments["out"]})
