import json
from pathlib import Path

import pytest

from hetbench import InputError, Run, load_run
from rows import row

# Written by the first version of format 1. It must load for ever: never regenerate it.
FORMAT_1 = Path(__file__).with_name("format1.json")
TEXT = FORMAT_1.read_text()


def test_a_format_1_file_loads_whole():
    run = load_run(FORMAT_1)
    for stored, loaded in zip(json.loads(TEXT)["results"], run.to_dict()["results"], strict=True):
        assert stored.items() <= json.loads(json.dumps(loaded)).items()
    assert run.environment["devices"][1]["model"] == "NVIDIA H200"
    assert len(run.to_frame()) == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_run_comes_back_as_it_was_saved(tmp_path, encoding):
    run, path = Run([row("é", 1.0, spread=0.1), row("b", None)], {"a": 1}), tmp_path / "r"
    run.save_json(path)
    path.write_text(path.read_text(), encoding=encoding)
    assert load_run(path) == run


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT[:-50], "cut short"),
        ("", "cut short"),
        ("[1, 2]", "not a result file"),
        ('{"results": {}, "version": 2}', "not a result file"),
        (TEXT.replace('"format":1', '"format":2'), "format 2.*upgrade"),
        (TEXT.replace('"variant"', '"kind"'), "result 1 has no valid 'variant'"),
        (TEXT.replace('"total":[[', '"total":[["x",'), "result 1 has no valid 'samples'"),
    ],
    ids=range(7),
)
def test_other_files_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match=f"run.json: .*{cause}"):
        load_run(tmp_path / "run.json")
