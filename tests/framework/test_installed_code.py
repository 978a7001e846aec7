"""Code that is compiled for all users of an installation."""

import os
import subprocess
import sys

import pytest

from hetbench import InputError
from hetbench.jit import compile_for_all_users
from support import with_path

MODULE = """
from hetbench.jit import compile_for_all_users, compiling_ahead, jit

@jit
def double(number):
    return 2 * number

def compile_part(key):
    double(1)

def use():
    with compiling_ahead(compile_part, {"double": "double"}, 1):
        print(double(21), bool(double.stats.cache_hits))
"""


def test_another_user_loads_it_even_with_no_cache_of_their_own(tmp_path):
    (package := tmp_path / "site/toy").mkdir(parents=True)
    (source := package / "__init__.py").write_text(MODULE)
    installed = tmp_path / "share/compiled"

    def python(code, cache):
        variables = {"HETBENCH_CACHE": str(cache), "HETBENCH_COMPILED": str(installed)}
        command = [sys.executable, "-B", "-c", f"import toy; {code}"]
        settings = {"env": with_path(package.parent) | variables, "umask": 0o077, "text": True}
        done = subprocess.run(command, capture_output=True, check=True, **settings)
        return done.stdout + done.stderr

    python("toy.compile_for_all_users(toy.use)", tmp_path / "builder")
    paths = [installed.parent, *installed.parent.rglob("*")]
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o755, 0o644}
    os.utime(source, (0, 0))  # as building an image may
    assert python("toy.use()", source / "no cache") == "42 True\n"
    source.write_text(MODULE.replace("2 *", "3 *"))
    assert python("toy.use()", source / "no cache").startswith("63 False\n")


def test_a_folder_that_cannot_be_written_is_refused_first(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HETBENCH_COMPILED", str(tmp_path / "file/compiled"))
    with pytest.raises(InputError, match=r"file/compiled: cannot be written.*HETBENCH_COMPILED"):
        compile_for_all_users(pytest.fail)
