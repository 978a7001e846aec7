"""Small problems of our own in SOL-ExecBench's format."""

import copy
import json
import random

import pytest

import hetbench
import kernel_suites
from kernel_suites.definitions import read_solution
from kernel_suites.discovery import find_entries
from kernel_suites.suite import Source

pytest.importorskip("torch")

DEFINITION = {
    "name": "scaled_rows",
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 128},
        "width": {"type": "expr", "expression": "2 * half"},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "float32"},
        "order": {"shape": ["rows"], "dtype": "int64"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "float32"}},
    "custom_inputs_entrypoint": "make",
    "reference": "import torch\n"
    "def make(sizes, device): return {'order': torch.randperm(sizes['rows'], device=device)}\n"
    "def run(x, order, scale): return x[order] * scale\n",
}
INPUTS = {
    "x": {"type": "random"},
    "order": {"type": "custom"},
    "scale": {"type": "scalar", "value": 1.5},
}
LINE = {"uuid": "a", "axes": {"rows": 4}, "inputs": INPUTS}
FILLS = "def run(x, order, scale, y):\n    y[:] = scale * x[order]\n"


def solution(code=FILLS, path="kernel.py", *others, **spec):
    return {
        "definition": "scaled_rows",
        "spec": {"languages": ["pytorch"], "entry_point": f"{path}::run", **spec},
        "sources": [{"path": path, "content": code}, *others],
    }


def write(folder, definition=DEFINITION, lines=(LINE,), **solutions):
    (folder / "definition.json").write_text(json.dumps(definition))
    (folder / "workload.jsonl").write_text("\n".join(map(json.dumps, lines)))
    for name, content in solutions.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / f"solution_{name}.json").write_text(text)
    return folder


def test_each_solution_gets_its_own_verdict(tmp_path):
    helper = {"path": "lib/helper.py", "content": "def run(x, order, s): return x[order] * s"}
    folder = write(
        tmp_path,
        fills=solution(),
        returns=solution(
            "from lib.helper import run", "a.py", helper, destination_passing_style=False
        ),
        one_wrong=solution(FILLS + "    y[-1, -1] = 0\n"),
        unwritten=solution("def run(x, order, scale, y): y[1:] = scale * x[order[1:]]"),
        escapes=solution(path=str(tmp_path / "escaped.py")),
        no_entry=solution("pass"),
        cut_off='{"definition": "sca',
        cutile=solution(languages=["cutile"]),
    )
    scores = kernel_suites.evaluate(folder, folder, verify_only=True, threads=1)
    found = {own.candidate[len("solution_") : -len(".json")]: own for own in scores.verdicts}
    assert {name: own.verdict for name, own in found.items()} == {
        **dict.fromkeys(("fills", "returns"), "verified"),
        **dict.fromkeys(("one_wrong", "unwritten"), "wrong"),
        **dict.fromkeys(("escapes", "no_entry", "cut_off"), "failed"),
        "cutile": "skipped",
    }
    assert found["one_wrong"].row.second_opinion == "passes"
    assert found["unwritten"].row.second_opinion == "fails"
    assert "solution_escapes.json: sources[0].path" in found["escapes"].notes[0]
    assert not (tmp_path / "escaped.py").exists()
    assert "solution_no_entry.json: spec.entry_point" in found["no_entry"].notes[0]
    assert "solution_cut_off.json: " in found["cut_off"].notes[0]
    assert "pip install cuda-tile" in found["cutile"].notes[0]


def test_an_input_may_be_stored_above_the_problem(tmp_path):
    import torch
    from safetensors.torch import save_file

    save_file({"reversed": torch.tensor([3, 2, 1, 0])}, tmp_path / "blob.safetensors")
    stored = {"type": "safetensors", "path": "blob.safetensors", "tensor_key": "reversed"}
    lines = [
        {**LINE, "inputs": {**INPUTS, "order": stored | changed}}
        for changed in ({}, {"tensor_key": "absent"}, {"path": "absent.safetensors"})
    ]
    (folder := tmp_path / "problem").mkdir()
    write(folder, lines=lines, a=solution(FILLS.replace("x[order]", "x.flip(0)")))
    right, *others = kernel_suites.evaluate(folder, folder, verify_only=True, threads=1).verdicts
    assert right.verdict == "verified"
    assert [(own.verdict, "absent" in own.notes[0]) for own in others] == [("unjudged", True)] * 2


def test_a_problem_is_solved_only_on_all_its_workloads(tmp_path):
    lines = [LINE, {"workload": {**LINE, "axes": {"rows": 5}}}]
    folder = write(tmp_path, lines=lines, a=solution(FILLS + "    y[4:] = 0\n"))
    scores = kernel_suites.evaluate(folder, folder, verify_only=True, threads=1)
    assert [own.verdict for own in scores.verdicts] == ["verified", "wrong"]
    assert (scores.count, scores.fast(0)) == (1, 0)


@pytest.mark.parametrize(
    ("keys", "value", "complaint"),
    [
        ("definition reference", None, r"definition.json: .*\$.reference"),
        ("definition inputs x dtype", "float7", r"definition.json: .*float7.*inputs.x.dtype"),
        ("definition outputs y shape", ["n"], r"definition.json: outputs.y.shape"),
        ("definition axes width expression", "9**9**9", r"definition.json: axes.width.expression"),
        ("definition axes width expression", "len('a')", r"definition.json: axes.width.expression"),
        ("definition custom_inputs_entrypoint", None, r"workload.jsonl:1: inputs.order"),
        ("line axes", {}, r"workload.jsonl:1: axes lacks rows"),
        ("line axes rows", -1, r"workload.jsonl:1: .*\$.axes.rows"),
        ("line inputs", {}, r"workload.jsonl:1: inputs lacks x"),
        ("line inputs x type", "zeros", r"workload.jsonl:1: .*zeros.*inputs.x.type"),
    ],
)
def test_a_malformed_problem_is_refused_by_file_and_field(keys, value, complaint, tmp_path):
    files = nest = copy.deepcopy({"definition": DEFINITION, "line": LINE})
    *outer, last = keys.split()
    for key in outer:
        nest = nest[key]
    nest[last] = value
    write(tmp_path, files["definition"], [files["line"]], a=solution())
    with pytest.raises(hetbench.InputError, match=complaint):
        kernel_suites.evaluate(tmp_path, tmp_path)


def test_files_from_windows_give_the_same_workloads(tmp_path):
    def lines():
        return [own.line for own in find_entries(tmp_path, tmp_path)[0].values()]

    write(tmp_path, lines=[LINE, LINE], a=solution())
    clean = lines()
    for path in tmp_path.iterdir():
        path.write_text(path.read_text() + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert lines() == clean and len(clean) == 2


def test_no_accepted_path_leaves_the_build_folder(tmp_path):
    chance, accepted = random.Random(0), 0
    for _ in range(500):
        path = "/".join(chance.choices(["..", ".", "", "a", "b.py", "~"], k=chance.randint(1, 4)))
        try:
            read_solution(Source("solution.json", "", json.dumps(solution(path=path))))
        except hetbench.InputError as error:
            assert "sources[0].path" in str(error)
        else:
            assert tmp_path.resolve() in (tmp_path / path).resolve().parents
            accepted += 1
    assert 100 < accepted < 400
