"""The kernels under nvcc, Oclgrind and compute-sanitizer."""

import numpy as np
import pytest

from align_bwamem.gpu import paper, program
from align_bwamem.index.tables import TableLayout
from checkers import CHECKERS, bench_under
from hetbench.devices.kernel_source import flatten
from hetbench.devices.nvcc import compile_cubin
from in_process import bench_in_process
from read_sets import mutate, pieces, reads_of, records_of, without_program, write_set
from support import require_program


@pytest.mark.parametrize("path", sorted(program.KERNELS.glob("*.cu")), ids=lambda path: path.name)
@pytest.mark.parametrize("is_wide", [False, True])
def test_nvcc_compiles(path, is_wide):
    require_program("nvcc")
    source = flatten(
        path, {**program.defines(TableLayout(is_wide, 1, 10, 31)), **paper.defines(64)}
    )
    assert b"emit_chains" in compile_cubin(source, "sm_90", path)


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
    # Between them they outgrow their room for matches, split tree nodes, and have a seed scored.
    reads = [unique[:0], unique[:40], unique[-33:], *pieces(random, repeat, 2, 100, 0.02)]
    reads += [np.concatenate([unique[100:115], np.full(100, 4, np.uint8)]), *[unique[:0]] * 70]
    # Its right side is too long for shared memory.
    reads += [np.concatenate([unique[:20], random.integers(4, size=260, dtype=np.uint8)])]
    files = write_set(tmp_path, records_of([repeat, unique]), reads_of(reads))
    arguments = ("align", *files, "-k11", "-W5", "-c20", f"--format={output_format}")
    output, findings = bench_under(checker, tmp_path, *arguments, f"--variant={variant}")
    assert findings == []
    expected = bench_in_process(*arguments, "--variant=cpu").stdout
    assert without_program(output.encode()) == without_program(expected.encode()) != []
