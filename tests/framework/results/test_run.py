import csv
import json

import pytest

from hetbench import Run
from rows import row

RUN = Run(
    [
        row("reference", 8.0),
        row("cpu", 4.0),
        row("opencl", 2.0),
        row("cuda", 0.5, "gpu"),
        row("broken", None),
        row("cpu", 0.1, input_digest="sha256:1"),
    ]
)


def test_speedups_use_the_same_input_and_count_opencl_on_a_cpu():
    frame = RUN.to_frame()
    assert frame.speedup_over_reference[:4].tolist() == [1, 2, 4, 16]
    assert frame.speedup_over_cpu[:4].tolist() == [0.25, 0.5, 1, 4]
    assert frame.throughput[3] == 20
    assert frame.speedup_over_reference[4:].isna().all()
    assert frame.total.isna().tolist() == [False] * 4 + [True, False]


def test_the_result_file_is_strict_json(tmp_path):
    RUN.save_json(tmp_path / "run.json")
    saved = json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)
    assert saved["format"] == 1
    assert ["seconds" in one for one in saved["results"]] == [True] * 4 + [False, True]


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "@SUM(A1)"])
def test_a_formula_stays_text_in_csv(tmp_path, text):
    Run([row(text, 1.0, params={"name": text, "shift": -1})]).save_csv(tmp_path / "run.csv")
    (line,) = csv.DictReader((tmp_path / "run.csv").read_text().splitlines())
    assert (line["variant"], line["param_name"], line["param_shift"]) == (f"'{text}",) * 2 + ("-1",)
