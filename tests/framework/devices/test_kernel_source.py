"""The expansion of a kernel's includes."""

import random
import subprocess

import pytest

from hetbench.devices.compilers.kernel_source import KernelSource
from hetbench.devices.compilers.signatures import read_parameters
from support import require_program

KERNEL = '#include "59.h"\nvoid f(int n) {}'


def write_library(folder):
    """Each header includes all the earlier ones, so 2**58 routes lead to the first."""
    folder.mkdir(exist_ok=True)
    headers = [folder / f"{number}.h" for number in range(60)]
    for number, header in enumerate(headers):
        includes = "".join(f'#include "{earlier.name}"\n' for earlier in headers[:number])
        header.write_text(f"#pragma once\n{includes}header_{number}")
    return headers


def preprocessed_words(text):
    require_program("cc")
    return subprocess.check_output(["cc", "-E", "-P", "-"], input=text, text=True).split()


@pytest.mark.parametrize("folder", [".", "library"])
def test_a_file_may_include_a_deep_library(tmp_path, folder):
    headers = write_library(tmp_path / folder)
    (path := tmp_path / "kernel.cu").write_text(KERNEL)
    source = KernelSource.of(path, None, {}, (), tmp_path / folder)
    assert source.files() == {path, *headers}
    assert read_parameters(source.declarations(), "f") == [("int", False, "n")]


def test_a_string_may_include_a_deep_library_beside_its_plugin(tmp_path):
    write_library(tmp_path)
    source = KernelSource(tmp_path / "plugin.py", text=KERNEL)
    words = preprocessed_words(source.translation_unit())
    assert words[:61] == [*(f"header_{number}" for number in range(60)), "void"]


@pytest.mark.parametrize("seed", range(20))
def test_the_flattened_text_preprocesses_as_the_files_do(tmp_path, seed):
    generator, count = random.Random(seed), 6
    for number in range(count):
        guard = generator.choice(["none", "once", "macro"])
        lines = [f"header_{number} __LINE__"]
        # Headers include each other in cycles, which only guards can end.
        for other in range(0 if guard == "none" else count):
            if generator.random() < 0.5:
                include = f'  # include "{other}.h"  // a comment'
                lines += generator.choice(
                    [
                        [include],
                        ["#if 0", include, "#endif"],
                        ["#if 0", include, "#else", "else __LINE__", "#endif"],
                        ["#if 0", include, "#elif 1 && \\", "1", "elif __LINE__", "#endif"],
                    ]
                )
                lines.append(f"after_{other} __LINE__")
        if guard == "once":
            lines = ["#pragma once", *lines]
        elif guard == "macro":
            lines = [f"#ifndef GUARD_{number}", f"#define GUARD_{number}", *lines, "#endif"]
        (tmp_path / f"{number}.h").write_text("\n".join(lines))
    path = tmp_path / "kernel.c"
    path.write_text("".join(f'#include "{number}.h"\n' for number in range(count)))
    source = KernelSource(path)
    assert preprocessed_words(source.flattened()) == preprocessed_words(source.translation_unit())
