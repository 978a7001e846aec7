"""The kernels under nvcc, Oclgrind and compute-sanitizer."""

import re
from pathlib import Path

import numpy as np
import pytest

from align_bwamem.common.tables import TableLayout
from align_bwamem.gpu import paper, program
from align_bwamem.gpu.sam_defines import SAM_DEFINES
from align_bwamem.gpu.structs import read_structs, size_checks
from checkers import CHECKERS, bench_under
from hetbench import DeviceError
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import compile_cubin
from hetbench.devices.compilers.signatures import read_parameters, resolve_type
from in_process import bench_in_process
from pair_sets import by_bwa, in_repeats
from read_sets import mutate, pieces, reads_of, records_of, without_program, write_set
from support import require_program


def source_of(file, is_wide):
    layout = TableLayout(is_wide, 1, 10, 31)
    defines, _ = program.defines_and_dtypes(file, layout, with_teams=True, with_pairs=is_wide)
    return KernelSource(program.KERNELS / file, {**defines, **paper.defines(64), **SAM_DEFINES})


# The first two files share their headers, so each takes one width of rows.
@pytest.mark.parametrize(
    ("file", "is_wide", "kernel"),
    [
        ("paper.cu", False, "emit_chains"),
        ("tuned.cu", True, "emit_chains"),
        ("postprocess.cu", True, "write_records"),
    ],
)
def test_nvcc_compiles(file, is_wide, kernel):
    require_program("nvcc")
    assert kernel in compile_cubin(source_of(file, is_wide), "sm_90").kernels


@pytest.mark.parametrize(("file", "count"), [("paper.cu", 27), ("postprocess.cu", 17)])
def test_every_kernel_is_launched_by_name_and_every_type_can_be_checked(file, count):
    source = source_of(file, is_wide=False).declarations()
    kernels = set(re.findall(r"^(?:KERNEL |BOUNDED_KERNEL.*\n)void (\w+)", source, re.MULTILINE))
    assert len(kernels) >= count
    host_code = "".join(path.read_text() for path in Path(program.__file__).parent.glob("*.py"))
    assert re.findall(r"device\.launch\((.*?), threads", host_code) == [
        "self._program, name, arguments"
    ]
    for kernel in kernels:
        assert f'"{kernel}"' in host_code
        types = {type_name for type_name, _, _ in read_parameters(source, kernel)}
        assert types, kernel
        assert {name for name in types if resolve_type(source, name) is None} <= {"uint2", "uint4"}


def test_a_struct_of_the_wrong_size_does_not_compile(accelerator):
    struct = "typedef struct __attribute__((aligned(16))) { Row a, b[N + 1]; u32 c; } Mixed;"
    dtypes = read_structs(struct, "u64", {"N": 1})
    assert (dtypes["Mixed"].itemsize, dtypes["Mixed"].fields["c"][1]) == (32, 24)
    source = f'#include "hetbench.h"\n{struct}\n{size_checks(dtypes)}\nKERNEL void idle(u32 n) {{}}'
    accelerator.compile_source(source, {"Row": "u64", "N": 1})
    with pytest.raises(DeviceError, match="does not compile"):
        accelerator.compile_source(source, {"Row": "u64", "N": 3})


@pytest.mark.parametrize(
    ("checker", "variant", "output_format"),
    [
        *((checker, variant, "sam") for checker, variant in CHECKERS.items()),
        *(
            (checker, CHECKERS[checker], output_format)
            for checker in ("oclgrind", "memcheck")
            for output_format in ("chains", "smems")
        ),
        *((checker, "cuda_paper", "chains") for checker in ("memcheck", "racecheck")),
    ],
)
def test_no_race_or_stray_access(tmp_path, checker, variant, output_format):
    random = np.random.default_rng(0)
    unique = random.integers(4, size=300, dtype=np.uint8)
    repeat = mutate(random, np.resize(unique[:7], 400), 0.02)
    # These reads overflow their reserved SMEMs, split B-tree nodes, and need the seed filter.
    reads = [unique[:0], unique[:40], unique[-33:], *pieces(random, repeat, 2, 100, 0.02)]
    reads += [np.concatenate([unique[100:115], np.full(100, 4, np.uint8)]), *[unique[:0]] * 70]
    # This read's right side is too long for shared memory.
    reads += [np.concatenate([unique[:20], random.integers(4, size=260, dtype=np.uint8)])]
    files = write_set(tmp_path, records_of([repeat, unique]), reads_of(reads))
    arguments = ("align", *files, "-k11", "-W5", "-c20", f"--format={output_format}")
    if output_format == "sam":  # each read is its own mate, which only rescue can place
        arguments += (files.reads, "-I30,3", "-Q0", "-m1")
    output, findings = bench_under(checker, tmp_path, *arguments, f"--variant={variant}")
    assert findings == []
    expected = bench_in_process(*arguments, "--variant=cpu").stdout
    assert without_program(output.encode()) == without_program(expected.encode()) != []


@pytest.mark.parametrize(("checker", "variant"), CHECKERS.items())
def test_no_race_within_a_team(tmp_path, checker, variant):
    """Reads with this many seeds and hits get a block each, except on PoCL."""
    arguments = (
        "-I330,40",
        "-c40",
        "-m3",
        "-5",
        *in_repeats(count=6 if variant == "opencl" else 40),
    )
    output, findings = bench_under(checker, tmp_path, "align", *arguments, f"--variant={variant}")
    assert findings == []
    assert without_program(output.encode()) == by_bwa(*arguments)
