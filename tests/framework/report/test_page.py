"""The report, as a real browser sees it."""

import html
import re

import pytest

from hetbench import Run
from hetbench.report.page import bars
from hetbench.report.page.series import Hardware, named_rows
from hetbench.report.summary import standings
from rows import row, split_row
from support import ROOT, TOYS, bench, rendered

MARKUP = "<img src=x onerror=document.write(7*191)>$a^$</svg>"


def test_several_runs_give_every_section_and_names_stay_text(tmp_path):
    names = dict.fromkeys(("plugin", "workload", "device_name", "summary", "unit"), MARKUP)
    work = {"work_amounts": {"float32": 9, "copy": 3}, "ceiling_rates": {"float32": 99, "copy": 9}}
    rows = [
        row(MARKUP, 1.0, "gpu", 0.1, kernels={MARKUP: 1.0}, **names, **work),
        row("bad", None, **names),
    ]
    Run(rows, {"host": MARKUP}).save_json(tmp_path / "other.json")
    runs = (ROOT / "tests/framework/results/format1.json", tmp_path / "other.json")
    done = bench("report", *runs, "-o", tmp_path / "page.html")
    assert (done.returncode, done.stderr) == (0, "")
    page = rendered(tmp_path / "page.html")
    assert re.findall("<h2>(.*?)</h2>", page) == [
        "Summary", "Wrong or failed", "Time against workload", "Roofline", "Workloads", "Start-up",
        "GPUs side by side", "Hardware and versions",
    ]  # fmt: skip
    assert "6 verified" in page and "1 wrong or failed" in page and "NVIDIA H200" in page
    assert page.count("<figure") == 2, "only one plugin has several workloads, and one a roofline"
    assert page[: page.index("<figure")].count('class="answer"') == 2
    assert "By total, cuda_paper is the fastest on 1 of the 2" in page
    assert not re.search(r"<(img|script|link)|1337<|href=\"[^#]|url\([^#]", page)
    kernels = page[page.rindex('class="kernels"') :]
    assert f'<span class="label">{html.escape(MARKUP)}</span>' in kernels


def test_a_label_names_its_card_only_if_there_are_several():
    def names(*cards):
        rows = [row("cuda", 1.0, "gpu", device_name=card) for card in cards]
        runs = {"run": Run([row("c", 2.0), row("opencl", 2.0, device="opencl:0"), *rows])}
        return [name for name, _ in named_rows(runs, Hardware(runs))]

    assert names("H100") == ["c", "opencl (CPU)", "cuda"]
    assert names("H100", "H200")[2:] == ["cuda on H100", "cuda on H200"]


def test_the_bars_are_in_proportion():
    rows = [("slow", split_row("slow", 8.0, 2.0)), ("quick", row("quick", 2.0))]
    assert [(bar.label, bar.parts) for bar in bars.ranking(standings(rows), 1)] == [
        ("quick", {"cpu": 1}),
        ("slow", {"gpu": pytest.approx(0.25)}),
    ]
    assert bars.phases(rows)[0].parts == {"kernel": 0.25, "host": 0.75}
    places = [bars.spread_position(ratio) for ratio in (0, 0.5, 1, 2, 1000)]
    assert places == sorted(places) and places[::2] == [2, 50, 98]


def test_compare_writes_the_page_even_with_nothing_verified(tmp_path):
    arguments = (
        "--plugin",
        TOYS / "faulty.py",
        "--variant=one_wrong",
        "--html",
        tmp_path / "p.html",
    )
    assert bench("compare", *arguments).returncode == 1
    page = rendered(tmp_path / "p.html")
    assert "element 37 differs" in page and "<svg" not in page
