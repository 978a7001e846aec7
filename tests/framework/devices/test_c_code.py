"""C and C++ on the `cpu` device."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import hetbench
from hetbench import DeviceError, UnsupportedError
from hetbench.devices.discovery import open_device
from hetbench.devices.info import cpu_info

C = """
#include <omp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define MATRIX(name) name[2][COLUMNS]
typedef double real;
void undefined(void);
real dot(const real *restrict x, const real y[], size_t count) {
    real sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (size_t i = 0; i < count; i++) sum += x[i] * y[i];
    return sum;
}
static void fill(int32_t MATRIX(out), bool twice, unsigned char value) {
    out[1][0] = (1 + twice) * value;
}
void rows(float **out, float (*in)[3]) {}
static long index(long value) { return value + 1; }
int main(void) { undefined(); }
"""
CPLUSPLUS = """
#include <cstdint>
#include <numeric>
#include <vector>
struct Line { std::int64_t offset; float scale; };
static int calls;
namespace demo {
void apply(Line line, const std::uint8_t *in, float &out) noexcept {
    out = line.offset + line.scale * *in, calls++;
}
template <typename T> void total(const T *in, int count, T *out) {
    std::vector<T> copy(in, in + count);
    *out = std::accumulate(copy.begin(), copy.end(), T());
}
}
typedef float T;
namespace outer { namespace inner {
template <class T> T largest(const T *in, T floor) { return *in > floor ? *in : floor; }
double half(const double *in, int local = 4);
} }
double outer::inner::half(const double *in, int local) { return *in / 2; }
auto first(const float *in) -> float { return *in; }
long first(const long *in) { return *in; }
std::vector<int> copied(const std::vector<int> &in) { return in; }
extern "C" int count_calls() { return calls; }
"""


@pytest.fixture
def device():
    return open_device(cpu_info(), 2)


@pytest.fixture(scope="module")
def c_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("c") / "code.c").write_text(C, "utf-8-sig", newline="\r\n")
    return path


def test_c_functions_take_arrays_and_return_numbers(device, c_file):
    program, x = device.compile(c_file, {"COLUMNS": 3}), np.arange(1000.0)
    assert device.compile_seconds > 0
    result = device.call(program, "dot", x, x, np.uint64(len(x)))
    assert (result, result.dtype) == (x @ x, np.float64)
    out = np.zeros((2, 3), np.int32)
    assert device.call(program, "fill", out, np.True_, np.uint8(200)) is None
    assert out.tolist() == [[0, 0, 0], [400, 0, 0]]
    assert device.call(program, "index", np.int64(1 << 40)) == (1 << 40) + 1
    assert [span.name for span in device.take_spans()] == ["dot", "fill", "index"]


def test_arguments_are_checked_through_typedefs_and_macros(device, c_file):
    program, x, n = device.compile(c_file, {"COLUMNS": 3}), np.arange(4.0), np.uint64(4)
    singles = np.zeros((2, 3), np.float32)
    for name, arguments, phrase in (
        ("dot", (x, x), "dot takes 3 arguments, and is given 2"),
        (
            "dot",
            (x, singles, n),
            r"y as real \*, and is given an array of float32; pass .* float64",
        ),
        ("dot", (x, x, np.int32(4)), "count as size_t, and is given np.int32; pass np.uint64"),
        ("dot", (x, x, x), "count as size_t, and is given an array"),
        ("dot", (x, x[0], n), r"y as real \*, and is given np.float64"),
        ("dot", (x, x[::2], n), "argument 2 of dot is not contiguous"),
        ("fill", (np.zeros(6, np.int64), np.True_, np.uint8(1)), "pass an array of int32"),
        ("rows", (singles, singles), r"out as float \* \*"),
        ("dto", (x,), "no function 'dto'; it has: dot, main, rows"),
    ):
        with pytest.raises(DeviceError, match=phrase):
            device.call(program, name, *arguments)
    with pytest.raises(TypeError, match="argument 3 of dot has the type int"):
        device.call(program, "dot", x, x, 4)


def test_cplusplus_functions_go_by_their_plain_names(device):
    program, out = device.compile_source(CPLUSPLUS), np.zeros(1, np.float32)
    line = np.array((100, 0.5), np.dtype([("offset", "i8"), ("scale", "f4")], align=True))[()]
    device.call(program, "apply", line, np.uint8([6]), out)
    assert (out[0], device.call(program, "count_calls")) == (103, 1)
    device.call(program, "demo::total<float>", np.float32([1, 2]), np.int32(2), out)
    assert out[0] == 3
    for name, arguments, result in (
        ("largest<double>", (np.float64([3]), np.float64(1)), np.float64(3)),
        ("half", (np.float64([3]), np.int32(0)), np.float64(1.5)),
        ("first(const float *)", (np.float32([3]),), np.float32(3)),
        ("first(long const*)", (np.int64([3]),), np.int64(3)),
    ):
        assert repr(device.call(program, name, *arguments)) == repr(result)
    for name, arguments, phrase in (
        ("largest<double>", (np.float64([3]), np.float32(1)), "argument 2 as double"),
        ("half", (np.float32([3]), np.int32(0)), "pass an array of float64"),
        ("apply", (line, np.int64([6]), out), "pass an array of uint8"),
        ("copied", (np.int32([3]),), "a function that takes pointers"),
        ("first(int*)", (np.int32([3]),), r"no function .* first\(float const\*\)"),
    ):
        with pytest.raises(DeviceError, match=phrase):
            device.call(program, name, *arguments)
    device.reset()
    assert device.call(device.compile_source(CPLUSPLUS), "count_calls") == 0


def test_macros_that_are_equal_only_in_python_give_different_programs(device):
    programs = (
        device.compile_source("double half() { return N / 2; }", {"N": n}) for n in (1, 1.0)
    )
    assert [device.call(program, "half") for program in programs] == [0, 0.5]


def test_no_edit_is_served_from_the_cache(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("system", "include", "lib"):
        Path(folder).mkdir()
    Path("main.c").write_text(
        '#include <a.h>\n#include "b.h"\nint c();\nint f() { return A + B + c(); }'
    )
    Path("include/b.h").write_text("#define B 20")
    options = "-isystem system -I include -L lib -lmine"

    def rebuild_library(value):
        Path("c.c").write_text(f"int c(void) {{ return {value}; }}")
        subprocess.run("cc -fPIC -c c.c && ar rcs lib/libmine.a c.o", shell=True, check=True)

    rebuild_library(3)
    for edit, wanted in (
        (lambda: Path("system/a.h").write_text("#define A 100"), 123),
        (lambda: Path("system/a.h").write_text("#define A 400"), 423),
        (lambda: Path("b.h").write_text("#define B 50"), 453),
        (lambda: rebuild_library(6), 456),
    ):
        edit()
        device.reset()
        assert device.call(device.compile("main.c", options=options), "f") == wanted


def test_a_compile_error_names_the_file_and_line(device, tmp_path, monkeypatch):
    (path := tmp_path / "bad.c").write_text("\n\nvoid f(void) { nonsense; }\n")
    with pytest.raises(DeviceError, match=r"(?s)bad.c does not compile:.*bad.c:3:.*nonsense"):
        device.compile(path)
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(UnsupportedError, match="no-such-compiler is not on PATH"):
        device.compile(path)


def test_an_edit_to_a_header_or_a_second_source_reaches_the_reference(tmp_path, empty_cache):
    (tmp_path / "main.c").write_text(
        '#include "a.h"\nint b(void);\nint f(void) { return A + b(); }'
    )
    plugin = hetbench.Benchmark("sum", cache_answers=True)
    plugin.inputs(lambda: {})

    @plugin.reference
    def reference(device):
        return device.call(device.compile(tmp_path / "main.c", options=[tmp_path / "b.c"]), "f")

    plugin.variant("cpu", name="three")(lambda: np.int32(3))
    for a, b, status in ((1, 2, "verified"), (5, 2, "wrong"), (5, -2, "verified")):
        (tmp_path / "a.h").write_text(f"#define A {a}\n")
        (tmp_path / "b.c").write_text(f"int b(void) {{ return {b}; }}\n")
        (row,) = hetbench.compare(plugin, variants=["three"], quick=True).results
        assert row.status == status, row.reason
    assert len(list(empty_cache.glob("answers/*"))) == 1, "the answer was never looked up"
