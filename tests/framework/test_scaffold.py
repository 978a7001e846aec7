"""`.ci/check-install` installs and runs the scaffold, by following the tutorial."""

import json
import tomllib

import pytest

from hetbench import InputError
from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.nvcc import compile_cubin
from hetbench.plugin.registry import load_plugin
from hetbench.scaffold import write_plugin
from support import assert_refused, bench, require_program


def test_the_package_is_whole_and_its_cuda_kernel_compiles(tmp_path):
    assert bench("new-plugin", "my-blur", cwd=tmp_path).returncode == 0
    folder = tmp_path / "my-blur"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"hetbench": {"my-blur": "my_blur.hooks"}}
    assert json.loads((folder / "asv.conf.json").read_text())["project"] == "my-blur"
    assert load_plugin(folder / "src/my_blur/hooks.py").description.name == "my-blur"
    assert ".asv" in (folder / ".gitignore").read_text()
    require_program("nvcc")
    kernel = folder / "src/my_blur/kernels/kernel.cu"
    assert "scale_and_add" in compile_cubin(KernelSource(kernel), "sm_90").kernels


@pytest.mark.parametrize("obstacle", ["blur", "blur/tests", "blur/tests/test_plugin.py"])
def test_nothing_is_written_if_anything_is_in_the_way(tmp_path, obstacle):
    (path := tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=f"{obstacle}: exists"):
        write_plugin("blur", tmp_path / "blur")
    assert (set(tmp_path.rglob("*")), path.read_text()) == (before, "mine")


def test_a_folder_with_other_files_is_filled_once(tmp_path):
    (tmp_path / "blur/.git").mkdir(parents=True)
    assert bench("new-plugin", "blur", cwd=tmp_path).returncode == 0
    assert_refused(bench("new-plugin", "blur", cwd=tmp_path), "nothing was written")


@pytest.mark.parametrize(
    "name", ["", "../up", "a b", "1st", "é", "a_", "a\n", "class", "json", "numpy", "motif-pb"]
)
def test_a_name_that_cannot_work_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"cannot name|is taken"):
        write_plugin(name, tmp_path / "new")
    assert not any(tmp_path.iterdir())
