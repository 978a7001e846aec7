"""The report, as a real browser sees it."""

import re

from hetbench import Run
from rows import row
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
        "Summary", "Time against workload", "Roofline", "Start-up", "Phases and kernels",
        "Sample spread", "Verdicts", "GPUs side by side", "Hardware and versions",
    ]  # fmt: skip
    assert "6 verified" in page and "1 wrong or failed" in page and "NVIDIA H200" in page
    assert page.count("<svg") == 2 * 2 + 3 * 2 + 1
    assert page[: page.index("<svg")].count("<table") == 2, "one summary per plugin comes first"
    assert "By total, cuda_paper on NVIDIA H200 is the fastest on 1 of the 2" in page
    assert not re.search(r"<(img|script|link)|1337<|href=\"[^#]|url\([^#]", page)
    assert re.search(r"<text[^>]*>kernel &lt;img src=x .*\$a\^\$&lt;/svg&gt;</text>", page)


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
