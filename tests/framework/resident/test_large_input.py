"""`bench check` past 2^31 elements. With no GPU, the limit is that of a 16-bit offset."""

import pytest

import hetbench
from hetbench import Benchmark
from hetbench.session.checks import sanitizers
from hetbench.tools.check import large_input, sizes
from toys.resident import home


@pytest.fixture
def offset_type(monkeypatch):
    monkeypatch.setattr(sizes, "values_by_parameter", lambda *_: {})
    monkeypatch.setattr(sanitizers, "why_missing", lambda _: "it is slow, and tested elsewhere")
    if home() != "cpu":
        return "int32"
    monkeypatch.setattr(large_input, "LIMIT", 1 << 15)
    monkeypatch.setattr(large_input, "_is_quick_enough", lambda _: True)
    return "int16"


def last_columns(offset_type):
    benchmark = Benchmark("last", arrays="torch")

    @benchmark.inputs
    def inputs(rows=10, columns=1000):
        torch = __import__("torch")
        return {"x": torch.randint(100, (rows, columns), dtype=torch.int8)}

    benchmark.reference(lambda x: x[:, -1].clone())

    def gather(x, type_name):
        torch = __import__("torch")
        ends = torch.arange(1, len(x) + 1, device=x.device) * x.shape[1] - 1
        return x.view(-1)[ends.to(getattr(torch, type_name)).long()]

    benchmark.variant(name="wide")(lambda x: gather(x, "int64"))
    benchmark.variant(name="narrow")(lambda x: gather(x, offset_type))
    return benchmark


def large_findings(report):
    assert report.ok, report
    return {own.variant: own for own in report.findings if own.check == "large input"}


def test_an_offset_that_overflows_gets_a_warning_and_a_command(offset_type, brief_check):
    found = large_findings(hetbench.check(last_columns(offset_type)))
    assert {name: own.outcome for name, own in found.items()} == {
        "wide": "passed",
        "narrow": "warning",
    }
    assert "32-bit offset" in found["narrow"].message
    assert "-p rows=" in found["narrow"].message


def test_with_no_room_or_no_parameter_it_is_not_checked(offset_type, brief_check, monkeypatch):
    benchmark, pinned = last_columns(offset_type), {"rows": 10, "columns": 1000}
    found = large_findings(hetbench.check(benchmark, params=pinned, variants=["narrow"]))["narrow"]
    assert (found.outcome, "no parameter" in found.message) == ("not checked", True)
    monkeypatch.setattr(large_input, "COPIES", 1e12)
    found = large_findings(hetbench.check(benchmark, variants=["narrow"]))["narrow"]
    assert (found.outcome, "the inputs take about" in found.message) == ("not checked", True)
