"""Variants that take and return the arrays of PyTorch, CuPy or JAX."""

import importlib.util
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import hetbench
from hetbench import Benchmark, PluginError, Variant
from hetbench.devices.cuda import cupti
from hetbench.devices.info import DeviceInfo, Inventory, cpu_info
from hetbench.session.plan import plan_cases
from support import absent, bench, require, with_path
from toys import arrays

PLACES = [("jax", "cpu"), ("torch", "cpu"), ("torch", "cuda"), ("cupy", "cuda"), ("jax", "cuda")]
TYPES = [
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float64",
    "int64",
    "bool",
    "complex64",
]


def require_library(library, backend):
    if backend == "cuda":
        require("cuda")
    if not importlib.util.find_spec(library):
        (absent if backend == "cpu" else pytest.skip)(f"{library} is not installed")


def rows_of(plugin, *variants, **settings):
    run = hetbench.compare(plugin, variants=variants, quick=True, **settings)
    return {row.variant: row for row in run.results}


@pytest.mark.parametrize(("library", "backend"), PLACES)
def test_a_right_variant_has_its_phases_and_each_mistake_is_named(library, backend):
    require_library(library, backend)
    mistakes = {
        "wrong_shape": ("wrong", "has the shape (2, 1000), expected (1000, 2)"),
        "wrong_type": ("wrong", "has the type float16, expected float32"),
        "host_array": ("failed", "as the type numpy.ndarray, not as"),
    }
    if library != "jax":
        mistakes["changes_input"] = ("failed", "changed its input: array 'x'")
    if library == "torch" or (library, backend) == ("jax", "cuda"):
        mistakes["wrong_device"] = ("failed", "returned 'output' on the device")
    rows = rows_of(arrays.make(library, backend), "right", *mistakes)
    right = rows.pop("right")
    assert right.status == "verified", right.reason
    assert right.has_unknown_phases == (
        library == "jax" and backend == "cuda" and not cupti.is_installed()
    )
    if backend == "cuda" and cupti.is_installed():
        assert right.kernels
        assert right.clock == ("CUPTI" if library == "jax" else "held events")
    for name, (status, phrase) in mistakes.items():
        assert (rows[name].status, phrase in rows[name].reason) == (status, True), rows[name].reason


@pytest.mark.parametrize(("library", "backend"), PLACES)
def test_every_type_survives_as_an_input_an_answer_and_a_cached_answer(library, backend):
    require_library(library, backend)
    types = [name for name in TYPES if library != "cupy" or "float8" not in name]
    plugin = Benchmark("types", rtol=0, atol=0)

    @plugin.inputs
    def inputs(rng):
        values = {name: rng.random(7).astype(getattr(ml_dtypes, name, name)) for name in types}
        return (*values.values(), np.zeros((0, 3), np.float32), np.array(1.5, np.float32))

    plugin.reference(lambda *given: tuple(array.copy() for array in given))

    @plugin.variant(backend, arrays=library)
    def same(*given):
        assert [str(array.dtype).removeprefix("torch.") for array in given[:-2]] == types
        return given

    (row,) = rows_of(plugin, "same").values()
    assert row.status == "verified", row.reason


def test_two_added_types_with_the_same_bytes_are_different_problems():
    types = (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, np.uint8)
    assert len({hetbench.Problem({"x": np.zeros(3, one)}, 3).digest() for one in types}) == 3


def test_setup_gets_the_librarys_arrays_and_a_runner_returns_numpys(tmp_path):
    require_library("jax", "cpu")
    (script := tmp_path / "script.py").write_text(
        "import hetbench, numpy as np\n"
        "plugin, given = hetbench.Benchmark('toy'), {'table': np.arange(3.0), 'x': np.ones(3)}\n"
        "plugin.inputs(lambda: given)\n"
        "plugin.reference(lambda table, x: table + x)\n"
        "@plugin.variant('cpu', arrays='jax', setup=True)\n"
        "def resident(table):\n"
        "    return lambda x: table.at[0].add(0) + x\n"
        "runner, problem = hetbench.Runner(plugin), hetbench.Problem(given, 3)\n"
        "print([runner.run(problem) for _ in range(2)][1])\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.stdout == "{'output': array([1., 2., 3.])}\n", done.stderr


def test_a_missing_library_skips_its_variant_with_what_to_install(tmp_path):
    for name in ("torch", "triton"):
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    (tmp_path / "plugin.py").write_text(
        "import hetbench\n"
        "plugin = hetbench.Benchmark('toy')\n"
        "plugin.inputs(lambda rng: rng.random(3))\n"
        "plugin.reference(lambda x: 2 * x)\n"
        "plugin.variant('cpu', name='a', arrays='torch')(lambda x: 2 * x)\n"
        "plugin.variant('cpu', name='b')(lambda x: __import__('triton'))\n"
    )
    done = bench("compare", "--plugin", tmp_path / "plugin.py", "--quick", env=with_path(tmp_path))
    assert (done.returncode, "no variant but the reference" in done.stderr) == (1, True)
    assert "a skipped: torch is not installed; run `pip install torch`" in done.stdout
    assert "b skipped: triton is not installed; run `pip install triton`" in done.stdout


def test_a_gpu_without_pycuda_serves_only_the_libraries():
    gpu = DeviceInfo("cuda:0", "cuda", "GPU", "0000:01:00", True, 1, 1, is_library_only=True)
    variants = [Variant("kernel", "cuda"), Variant("torch", "cuda", arrays="torch")]
    missing = {"cuda": "PyCUDA does not load"}
    cases = plan_cases(variants, Inventory([cpu_info(), gpu], missing), [], named=())
    assert [(case.device, case.skip_reason) for case in cases] == [
        (None, missing["cuda"]),
        (gpu, None),
    ]
    cases = plan_cases(variants[1:], Inventory([cpu_info()], missing), [], named=())
    assert "nvidia-smi" in cases[0].skip_reason and "PyCUDA" not in cases[0].skip_reason


@pytest.mark.parametrize(
    ("library", "backend"), [("cupy", "cpu"), ("jax", "opencl"), ("tf", "cuda")]
)
def test_a_library_that_has_no_arrays_there_is_refused(library, backend):
    with pytest.raises(PluginError, match=f"arrays for variant v on {backend}: '{library}'"):
        hetbench.Extension("e", "p", [Variant("v", backend, arrays=library)])
