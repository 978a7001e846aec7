import pytest
from asv_runner.benchmarks.mark import SkipNotImplemented

from hetbench import Run
from hetbench.history.suite import add_benchmarks
from rows import row
from support import ROOT, install


@pytest.fixture
def suite(tmp_path, monkeypatch):
    install(tmp_path, "others", motif_challenger="motif_challenger.hooks", broken="absent")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples/motif_challenger")
    add_benchmarks(namespace := {"__name__": "kernels"}, "motif_challenger")
    return namespace


def test_an_authors_suite_has_its_own_variants_alone_and_skips_those_of_other_commits(suite):
    names = [title.split("__")[1] for title, value in suite.items() if isinstance(value, type)]
    assert names == ["my_cuda", "my_opencl"]
    with pytest.raises(SkipNotImplemented):
        suite["__getattr__"]("motif_challenger__later__w__0")().track_total("folder")


def test_unknown_phases_are_skipped_and_never_stored_as_zero(suite, tmp_path):
    title = next(title for title in suite if "my_cuda" in title)
    seconds = {**dict.fromkeys(["compile", "upload", "kernel", "download"]), "init": 1, "total": 2}
    Run([row("my_cuda", 2.0, "gpu", seconds=seconds)]).save_json(tmp_path / f"{title}.json")
    benchmarks = suite[title]()
    assert set(benchmarks.track_total(tmp_path)["samples"]) == {2.0}
    for track in (benchmarks.track_kernel, benchmarks.track_peak_device_memory):
        with pytest.raises(SkipNotImplemented, match="unknown"):
            track(tmp_path)


def test_each_round_gives_one_sample_for_each_of_its_own_processes(suite, tmp_path, monkeypatch):
    measured = []

    def compare(_plugin, processes, **_):
        measured.append(start := 10 * len(measured))
        times = [[start + n, start + n, 99] for n in range(1, processes + 1)]
        return Run([row("my_cuda", start + 2, samples={"total": times, "kernel": times})])

    monkeypatch.setattr("hetbench.history.suite.compare", compare)
    monkeypatch.setattr("hetbench.history.suite._devices", lambda _: [])
    benchmarks = suite[next(title for title in suite if "my_cuda" in title)]()
    for track in (benchmarks.track_total, benchmarks.track_kernel):
        samples = [track(tmp_path)["samples"] for _ in range(track.rounds)]
        assert samples == [[1, 2, 3], [11, 12, 13], [21, 22, 23]]
