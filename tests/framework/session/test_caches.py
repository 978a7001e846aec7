"""Caches save work, and never serve what an edit has outdated."""

import sqlite3
import subprocess

import pytest

import hetbench

HOOKS = """
import importlib, pathlib
import numpy as np
from hetbench import Parameter, Plugin, Problem, Variant, Workload, hookimpl

@hookimpl
def describe():
    variants = [Variant("reference", "cpu"), Variant("fast", "cpu")]
    declared = {}  # of the cache
    parameters = [Parameter("n", int)]
    return Plugin("toy", variants, [Workload("w", {"n": 5})], parameters=parameters, **declared)

@hookimpl
def prepare(workload):
    return Problem({"x": np.arange(5)}, 5, params=workload.params)

@hookimpl
def run_kernel(variant, problem):
    with pathlib.Path(__file__).with_name("calls").open("a") as log:
        print(variant.name, file=log)
    return {"y": importlib.import_module("toy_" + variant.name).run(problem.arrays["x"])}

@hookimpl
def verify(expected, actual):
    return None if np.array_equal(expected["y"], actual["y"]) else "differs"
"""
JITS = {
    "numba": "import numba\njit = numba.njit(cache=True)\n",
    "hetbench": "from hetbench.jit import jit\n",
}


@pytest.fixture
def toy(tmp_path, empty_cache):
    (tmp_path / "toy.py").write_text(HOOKS)
    (tmp_path / "toy_reference.py").write_text("def run(x): return x + 1")
    (tmp_path / "toy_fast.py").write_text("def run(x): return 1 + x")
    return tmp_path


def status(toy, **options):
    return (
        hetbench.compare(toy / "toy.py", variants=["fast"], quick=True, **options).results[0].status
    )


def reference_calls(toy):
    return (toy / "calls").read_text().split().count("reference")


@pytest.mark.parametrize("jit", JITS)
def test_an_edited_callee_in_another_file_is_compiled_again(toy, jit):
    callee = JITS[jit] + "@jit\ndef amount(): return {}"
    caller = "from toy_callee import amount, jit\n@jit\ndef run(x): return x + amount()"
    (toy / "toy_fast.py").write_text(caller)
    (toy / "toy_callee.py").write_text(callee.format(1))
    assert status(toy) == "verified"
    assert list(toy.glob("cache/numba/**/*.nbi")), "nothing was cached, so this proves nothing"
    (toy / "toy_callee.py").write_text(callee.format(10))
    assert status(toy) == "wrong"


def declare(toy, *files):
    declared = {"cache_answers": True, "reference_files": list(map(str, files))}
    (toy / "toy.py").write_text(HOOKS.replace("declared = {}", f"declared = {declared}"))


def test_an_undeclared_answer_lasts_for_one_session(toy, tmp_path_factory):
    database = sqlite3.connect(path := tmp_path_factory.mktemp("elsewhere") / "amounts.db")
    database.executescript("create table t (amount); insert into t values (1)")
    (toy / "toy_reference.py").write_text(
        "import sqlite3\ndef run(x):\n"
        f"    return x + sqlite3.connect('{path}').execute('select * from t').fetchone()[0]"
    )
    assert status(toy) == "verified"
    database.executescript("update t set amount = 2")
    assert (status(toy), list(toy.glob("cache/answers/*"))) == ("wrong", [])


def test_a_declared_answer_outlives_an_edit_to_a_kernel_but_not_to_the_reference(toy):
    declare(toy)
    assert status(toy) == "verified"
    (toy / "kernel.cu").write_text("// tuned")
    assert (status(toy), reference_calls(toy)) == ("verified", 1)
    (toy / "toy_reference.py").write_text("def run(x): return 20 + x")
    assert (status(toy), reference_calls(toy)) == ("wrong", 2)


def test_other_parameters_or_a_damaged_entry_compute_the_answer_again(toy):
    declare(toy)
    status(toy)
    (entry,) = toy.glob("cache/answers/*")
    entry.write_bytes(entry.read_bytes()[:-40])
    assert (status(toy), reference_calls(toy)) == ("verified", 2)
    assert (status(toy, params={"n": 6}), reference_calls(toy)) == ("verified", 3)


def test_a_listed_file_that_is_absent_is_refused(toy):
    declare(toy, toy / "mispelt")
    with pytest.raises(hetbench.PluginError, match="mispelt: is in reference_files"):
        status(toy)


C_LIBRARY = """import ctypes, numpy as np
def run(x): return x + ctypes.CDLL(str(HERE / "lib/amount.so")).amount()"""
READS_IN_C = """import ctypes
libc = ctypes.CDLL(None)
def run(x):
    text = ctypes.create_string_buffer(9)
    libc.read(libc.open(bytes(HERE / "data/amount"), 0), text, 8)
    return x + int(text.value)"""
# The reference, the file that it depends on, and that file's text around the amount.
DEPENDENCIES = {
    "data": ("def run(x): return x + int((HERE / 'amount').read_text())", "amount", "{}"),
    "data that C reads": (READS_IN_C, "data/amount", "{}"),
    "library": (C_LIBRARY, "lib/amount.c", "int amount(void) {{ return {}; }}"),
    "program": (
        "import subprocess\ndef run(x): return x + int(subprocess.check_output("
        "['cat', HERE.parent / (HERE.name + '.txt')]))",
        "../{name}.txt",
        "{}",
    ),
    "script in a subfolder": (
        "import runpy\ndef run(x): return x + runpy.run_path(HERE / 'parts/own.py')['AMOUNT']",
        "parts/own.py",
        "AMOUNT = {}",
    ),
    "numba in a subfolder": (
        "from parts.own import amount, jit\n@jit\ndef run(x): return x + amount()",
        "parts/own.py",
        JITS["hetbench"] + "@jit\ndef amount(): return {}",
    ),
}


@pytest.mark.parametrize("kind", DEPENDENCIES)
def test_the_answer_does_not_outlive_its_code_or_a_listed_file(toy, kind):
    reference, name, text = DEPENDENCIES[kind]
    here = "import pathlib\nHERE = pathlib.Path(__file__).parent\n"
    (toy / "toy_reference.py").write_text(here + reference)
    (file := toy / name.format(name=toy.name)).parent.mkdir(exist_ok=True)

    def write(amount):
        file.write_text(text.format(amount))
        if kind == "library":
            subprocess.run(["cc", "-shared", file, "-o", file.with_suffix(".so")], check=True)

    write(1)
    declare(toy, *[file] * (file.suffix not in (".py", ".c")))  # its own code need not be listed
    assert (status(toy), status(toy), reference_calls(toy)) == ("verified", "verified", 1)
    write(20)
    assert status(toy) == "wrong"


def test_the_answer_does_not_outlive_a_new_file_or_a_variable(toy, monkeypatch):
    (toy / "toy_reference.py").write_text(
        "import os\ndef run(x):\n"
        "    return x + 1 + os.path.exists(__file__ + '.more') - int(os.getenv('LESS', 0))"
    )
    assert status(toy) == "verified"
    (toy / "toy_reference.py.more").touch()
    assert status(toy) == "wrong"
    monkeypatch.setenv("LESS", "1")
    assert status(toy) == "verified"
    (toy / "toy_reference.py.more").unlink()
    assert status(toy) == "wrong"


def test_the_answer_does_not_outlive_an_optional_module(toy):
    declare(toy)
    (toy / "toy_reference.py").write_text(
        "try: from toy_settings import MORE\nexcept ImportError: MORE = 1\n"
        "def run(x): return x + MORE"
    )
    assert status(toy) == "verified"
    (toy / "toy_settings.py").write_text("MORE = 2")
    assert status(toy) == "wrong"
