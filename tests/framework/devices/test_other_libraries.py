import csv
import importlib
import re
from pathlib import Path

import pytest

import hetbench
from hetbench.devices.foreign_queues import ForeignQueues
from hetbench.report.page import bars
from hetbench.report.sections import sections_of
from rows import row
from support import TOYS, inventory, require

UNKNOWN = ("compile", "upload", "kernel", "download")


@pytest.mark.parametrize("library", ["pyopencl", "pycuda", "cupy", "numba"])
def test_the_clock_waits_for_a_foreign_queue_and_the_phases_are_unknown(library, tmp_path):
    require("opencl" if library == "pyopencl" else "cuda")
    try:
        importlib.import_module("numba.cuda.np.arrayobj" if library == "numba" else library)
    except (ImportError, AttributeError) as error:  # numba-cuda may not fit the installed NumPy
        pytest.skip(f"{library} does not load: {error}")
    options = {"variants": [library], "quick": True, "caches": ["cold"]}
    hetbench.compare(TOYS / "raw.py", **options).save_json(tmp_path / "run.json")
    run = hetbench.load_run(tmp_path / "run.json")
    raw = run.results[0]
    assert (raw.status, raw.reason) == ("verified", None)
    assert [raw.seconds[phase] for phase in UNKNOWN] == [None] * 4
    assert (list(raw.samples), raw.peak_device_bytes) == (["total"], None)

    phases = next(sections_of(run)).grids[1]
    cells = dict(zip([*phases.text_columns, *phases.number_columns], phases.rows[0], strict=True))
    assert [cells[phase] for phase in UNKNOWN] == ["unknown"] * 4
    run.save_csv(tmp_path / "run.csv")
    line = next(csv.DictReader((tmp_path / "run.csv").read_text().splitlines()))
    assert [line[phase] for phase in UNKNOWN] == [""] * 4
    assert bars.phases([("raw", raw)])[0].parts == {"unknown": 1}
    slow = row(library, 1000.0, plugin="raw", input_digest=raw.input_digest, cache=raw.cache)
    assert hetbench.diff_runs(run, hetbench.Run([slow]))[0].moved == "unknown"


def test_a_queue_on_another_device_is_refused():
    with pytest.raises(hetbench.DeviceError, match=r"opened a GPU .* being timed on cpu"):
        ForeignQueues(inventory().named("cpu")).check_device("0000:01:00", "a GPU")


def test_a_string_that_does_not_compile_names_its_line_in_the_python_file(accelerator):
    source = """
        #include "hetbench.h"
        KERNEL void broken(GLOBAL u32 *out) { out[0] = undeclared; }
    """
    line = Path(__file__).read_text().partition("= undeclared;")[0].count("\n") + 1
    with pytest.raises(hetbench.DeviceError) as refusal:
        accelerator.compile_source(source, {"UNUSED": 1})
    assert re.search(rf"test_other_libraries\.py[:(]{line}\b.*undeclared", str(refusal.value))
