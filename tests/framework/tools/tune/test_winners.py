"""Looking options up in the file of winners."""

import json
import math
import random
import subprocess
import sys

import numpy as np
import pytest

import hetbench_tuned
from hetbench_tuned import tuned_options
from in_process import bench_in_process
from support import TOYS, assert_refused


def write(path, *entries):
    names = {"plugin": "knobs", "variant": "bowl", "device": "H100"}
    winners = [{**names, "params": p, "options": o, **more} for p, o, more in entries]
    path.write_text(json.dumps({"format": 1, "winners": winners}))
    return path


def test_it_needs_only_the_standard_library(tmp_path):
    file = write(tmp_path / "tuned.json", ({"n": 8}, {"tile": 2}, {}))
    code = f"exec(open({hetbench_tuned.__file__!r}).read()); print(tuned_options({str(file)!r}))"
    assert subprocess.check_output([sys.executable, "-I", "-S", "-c", code]) == b"{'tile': 2}\n"


@pytest.mark.parametrize("seed", range(5))
def test_the_nearest_size_is_by_ratio(tmp_path, seed):
    rng = random.Random(seed)
    sizes = rng.sample(range(1, 100_000), 6)
    file = write(tmp_path / "tuned.json", *(({"n": n}, {"for": n}, {}) for n in sizes))
    for n in [*sizes, *(int(10 ** rng.uniform(0, 6)) for _ in range(50))]:
        nearest = min(sizes, key=lambda size: abs(math.log(size / n)))
        assert tuned_options(file, {"n": np.int64(n)}) == {"for": nearest}


def test_types_and_devices_must_be_equal(tmp_path):
    file = write(
        tmp_path / "tuned.json",
        ({"shape": [8, 8], "dtype": "float32"}, {"tile": 1}, {}),
        ({"shape": [900, 900], "dtype": "float16"}, {"tile": 2}, {}),
        ({"shape": [8, 900], "dtype": "float16"}, {"tile": 3}, {}),
        ({"shape": [8, 8], "dtype": "float16"}, {"tile": 4}, {"device": "A100"}),
    )
    params = {"shape": (8, 8), "dtype": np.dtype("float16")}
    assert tuned_options(file, params, device="H100") == {"tile": 3}
    tuned_options(file, params, device="A100").clear()
    assert tuned_options(file, params, device="A100") == {"tile": 4}
    assert tuned_options(file, params, device="T4", default={}) == {}
    with pytest.raises(LookupError, match="no winner"):
        tuned_options(file, {"dtype": "int8"}, device="H100")
    with pytest.raises(ValueError, match="name one of: A100, H100"):
        tuned_options(file, params)
    with pytest.raises(LookupError, match="variant 'bowel'"):
        tuned_options(file, variant="bowel")
    with pytest.raises(ValueError, match="several of dtype; name one of: float16, float32"):
        tuned_options(file, {"shape": (8, 8)}, device="H100")
    with pytest.raises(ValueError, match="no parameter size; it has: dtype, shape"):
        tuned_options(file, {"size": 3}, device="H100")
    assert tuned_options(write(file, ({}, {"tile": 5}, {}))) == {"tile": 5}


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (None, "No such file"),
        ('{"format": 1, "winn', "cut short"),
        ('{"format": 1, "results": []}', "is not a file of `bench tune -o`"),
        ('{"format": 2, "winners": []}', "has format 2"),
        ('{"format": 1, "winners": [3]}', "winner 1 has no valid 'plugin'"),
        ('{"format": 1, "winners": []}', "has no winner for knobs"),
    ],
)
def test_compare_refuses_a_bad_file(tmp_path, text, phrase):
    if text:
        (tmp_path / "tuned.json").write_text(text)
    arguments = ("--plugin", TOYS / "knobs.py", "--tuned", tmp_path / "tuned.json")
    assert_refused(bench_in_process("compare", *arguments), "tuned.json", phrase)
