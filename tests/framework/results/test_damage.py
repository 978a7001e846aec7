"""Result files that were damaged or edited by hand, through every command that reads them."""

import io
import json
import os
import random
import warnings

import pytest

from damage import trials
from hetbench import ErrorMap, InputError, InputWarning, Run, diff_runs, load_run
from hetbench.report import page
from hetbench.report.changes import changes_markdown
from hetbench.report.terminal import open_console, print_run
from in_process import bench_in_process
from rows import row, split_row
from support import TOYS, assert_refused

DEVICE = {"name": "cpu", "backend": "cpu", "model": "m", "identity": "cpu", "is_gpu": False}
MACHINE = {
    "host": "h",
    "versions": {"a": "1"},
    "devices": [DEVICE | {"compute_units": 2, "memory_bytes": 9}],
}
WORK = {
    "work_amounts": {"float32": 9.0, "copy": 9.0},
    "ceiling_rates": {"float32": 9.0, "copy": 9.0},
}
RUN = Run(
    [
        split_row(
            "gpu", 2.0, 1.0, kernels={"k": 1.0}, options={"b": 1}, options_given=("b",), **WORK
        ),
        split_row("reference", 3.0, 3.0, "cpu", warnings=("w",), unchecked=("u",)),
        row("wrong", None, error_map=ErrorMap("y", (2, 1), (0, 1), (1, 1), ((0.0,), (1.0,)))),
    ],
    {**MACHINE, "hosts": [MACHINE], "refused": ["r"]},
)
ODD_VALUES = [None, "x", "\udcff", -1, 0, 1e-320, 1e300, 10**400, float("nan"), True, [], [[]], {}]

pytestmark = pytest.mark.filterwarnings("ignore::hetbench.InputWarning")


@pytest.fixture
def path(tmp_path):
    RUN.save_json(tmp_path / "run.json")
    return tmp_path / "run.json"


def places(value, place=()):
    """The keys that lead to each value inside, with only the first of a list of numbers."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys if "samples" not in place or isinstance(value, dict) else keys[:1]:
        yield (*place, key)
        yield from places(value[key], (*place, key))


def edit(path, place, value):
    content = inner = json.loads(json.dumps(RUN.to_dict()))
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    path.write_text(json.dumps(content))


def use(run, tmp_path):
    print_run(open_console(io.StringIO()), run)
    changes_markdown([*diff_runs(RUN, run), *diff_runs(run, RUN)])
    run.save_json(tmp_path / "again.json")
    page.write_page({"run": run}, tmp_path / "page.html")


@pytest.fixture
def no_charts(monkeypatch):
    """They take a second for each page."""
    monkeypatch.setattr(page, "figure_html", lambda _: "")
    monkeypatch.setattr(page, "roofline_chart", lambda _: None)


def test_an_odd_value_anywhere_is_refused_by_name_or_is_harmless(path, tmp_path, no_charts):
    rng, loaded = random.Random(0), []
    for place in places(json.loads(path.read_text())):
        for value in rng.sample(ODD_VALUES, 3):
            edit(path, place, value)
            try:
                loaded.append(load_run(path))
            except InputError as error:
                names = [key for key in place if isinstance(key, str)]
                is_row = place[0] == "results" and len(place) == 2
                assert is_row or any(name in str(error) for name in names), (place, value)
    assert len(loaded) > 40
    for run in rng.sample(loaded, 40):
        use(run, tmp_path)


def test_damaged_bytes_never_change_a_median_unnoticed(path):
    medians, refused = [(one.total, one.kernel) for one in RUN.results], 0
    for _ in trials(path, 600):
        try:
            with warnings.catch_warnings(action="error", category=InputWarning):
                run = load_run(path)
        except (InputError, InputWarning) as error:
            refused += str(error).startswith(str(path))
        else:
            assert [(one.total, one.kernel) for one in run.results] == medians
    assert refused > 400


def test_a_median_that_is_not_its_samples_gets_a_warning(path):
    edit(path, ("results", 1, "seconds", "total"), 4.0)
    with pytest.warns(InputWarning, match="result 2 is edited or damaged: its 'total'"):
        load_run(path)


def test_every_command_names_the_field(path, tmp_path):
    edit(path, ("results", 1, "seconds", "init"), "fast")
    for command in (
        ("report", path, "-o", tmp_path / "page.html"),
        ("diff", path, path),
        ("compare", "--plugin", TOYS / "faulty.py", "--resume", path),
    ):
        assert_refused(bench_in_process(*command), "run.json: result 2", "seconds.init", "`str`")
    assert list(tmp_path.iterdir()) == [path]


def test_names_that_are_not_utf_8_reach_the_report_and_the_diff(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    rows = [split_row(name, 2.0, 1.0, params={"file": name}, kernels={name: 1.0}, workload=name)]
    for path in (paths := [tmp_path / f"{name}{number}.json" for number in (1, 2)]):
        Run(rows, {"host": name}).save_json(path)
    assert bench_in_process("report", *paths, "-o", tmp_path / name).returncode == 0
    assert r"caf\udce91.json" in (tmp_path / name).read_text()
    assert bench_in_process("diff", *paths, "--markdown", tmp_path / name).returncode == 0


def test_a_row_of_a_variant_that_was_not_asked_for_is_not_resumed(path):
    command = ("compare", "--plugin", TOYS / "faulty.py", "--variant=raises", "--quick")
    bench_in_process(*command, "--json", path)
    path.write_text(path.read_text().replace('"variant": "raises"', '"variant": "raisez"'))
    assert_refused(bench_in_process(*command, "--resume", path), "result 1 is of another variant")
