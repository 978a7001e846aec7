"""In a real browser, nothing in the report overlaps or is cut off, on a phone or a laptop."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pytest

from hetbench import ErrorMap, Run, save_report
from kernel_suites.report import write_page
from kernel_suites.scores import Scores
from rows import row
from support import rendered

WIDTHS = (340, 600, 860, 1280)
KERNEL = "void at::native::vectorized_elementwise_kernel<4, " + "binary_internal::MulFunctor" * 12
REASON = "9 of 4,096 elements of output differ; they lie only in [:, 63], the last column"
ERRORS = ErrorMap(
    "gradient of " + "in_projection_weight" * 3,
    (1_000_000, 8, 2_000_000),
    (0, 2),
    (62_500, 62_500),
    ((0,) * 28 + (0.001, 0.05, 0.5, 1),) * 16,
)
CHECK = """<script>%s
onload = () => {
  const faults = {};
  for (const frame of document.querySelectorAll("iframe")) {
    const page = frame.contentDocument;
    for (const details of page.querySelectorAll("details")) details.open = true;
    // The workloads are laid out alike, and hundreds of them would take minutes.
    for (const workload of [...page.querySelectorAll(".workload")].slice(2, -1)) workload.remove();
    faults[frame.width] = layoutFaults(page);
  }
  document.body.textContent = JSON.stringify(faults);
};
</script>"""


def layout_faults(page, folder, widths=WIDTHS):
    """The faults at each width."""
    frames = (f'<iframe width={width} srcdoc="{html.escape(page)}"></iframe>' for width in widths)
    script = CHECK % Path(__file__).with_name("layout_faults.js").read_text()
    (path := folder / "frames.html").write_text(f"<meta charset=utf-8>{script}{''.join(frames)}")
    return json.loads(html.unescape(re.search("<body>(.*)</body>", rendered(path))[1]))


def made_up_run(workload_count, variant_count, *, is_sweep=False, card="NVIDIA H100 80GB HBM3"):
    """A run with long names, in which the last variant is wrong on every third workload."""
    rng, rows = np.random.default_rng(0), []
    for number in range(workload_count):
        size = 4096 * (number + 1) ** 2
        workload = {"params": {"elements": size}, "input_digest": f"sha256:{number}"}
        if not is_sweep:
            name = f"level2/{number}_ConvTranspose3d_LayerNorm_GELU_Scaling"
            workload |= {"workload": name, "params": {}}
        rows.append(row("reference", size * 1e-8, spread=0.05, device_name="Xeon", **workload))
        for index in range(1, variant_count):
            name = f"v{index}" if index % 3 else f"flash_attention_split_k_persistent_stages{index}"
            if index == variant_count - 1 and number % 3 == 0 and index > 1:
                fault = {"reason": REASON, "error_map": ERRORS}
                rows.append(row(name, None, "gpu", device_name=card, **fault, **workload))
                continue
            kernel = 2e-6 + size * 1e-11 * index * rng.uniform(0.7, 1.4)
            seconds = {"init": 0.3, "compile": rng.random(), "upload": kernel, "download": kernel}
            samples = kernel * rng.lognormal(0, 0.04, (3, 6))
            measured = {
                "seconds": seconds | {"kernel": kernel, "total": 4 * kernel},
                "samples": {"kernel": samples.tolist(), "total": (4 * samples).tolist()},
                "kernels": {KERNEL: 0.7 * kernel, "reduce": 0.3 * kernel},
                "work_amounts": {"float32": 5 * size, "copy": 8 * size},
                "ceiling_rates": {"float32": 6e13, "copy": 3e12},
                "largest_error": 1e-7,
                "tolerance_share": 0.02,
            }
            rows.append(row(name, kernel, "gpu", device_name=card, **measured, **workload))
    return Run(rows)


CASES = {
    "one workload, two variants": lambda: [made_up_run(1, 2)],
    "one workload, twenty variants": lambda: [made_up_run(1, 20)],
    "a sweep on two cards": lambda: [
        made_up_run(8, 4, is_sweep=True, card=card) for card in ("NVIDIA H200", "NVIDIA RTX 5090")
    ],
    "250 workloads, two variants": lambda: [made_up_run(250, 2, is_sweep=True)],
    "250 workloads, twenty variants": lambda: [made_up_run(250, 20)],
}


@pytest.mark.parametrize("case", CASES)
def test_nothing_overlaps_or_is_cut_off(case, tmp_path):
    save_report({f"run{n}.json": run for n, run in enumerate(CASES[case]())}, tmp_path / "p.html")
    faults = layout_faults((tmp_path / "p.html").read_text(), tmp_path)
    assert faults == {str(width): [] for width in WIDTHS}


def made_up_scores(problem_count, candidate_count):
    """Scores with long names and three baselines, in which every third candidate is wrong."""
    rows, names = [], ["candidate", *(f"candidate_{n}" for n in range(2, candidate_count + 1))]
    for number in range(problem_count):
        problem = {
            "workload": f"level2/{number}_ConvTranspose3d_LayerNorm_GELU_Scaling_GlobalAvgPool",
            "params": {
                name: f"level_2_problem_{number}_sample_{n}_kernel.py"
                for n, name in enumerate(names)
            },
            "summary": "float32, evaluation mode; TF32 allowed",
            "device_name": "NVIDIA H200",
        }
        for index, name in enumerate([*names, "reference", "compile", "tf32"]):
            if name in names and (number + index) % 3 == 1:
                fault = {
                    "failure": "wrong answer",
                    "reason": f"{REASON}\n{KERNEL}",
                    "error_map": ERRORS,
                }
                rows.append(row(name, None, "gpu", second_opinion="passes", **fault, **problem))
            else:
                seconds = 1.234e-3 * (1 + index) ** 2
                rows.append(row(name, seconds, "gpu", 0.05, second_opinion="passes", **problem))
    return Scores(Run(rows), {row.workload: row.workload for row in rows})


@pytest.mark.parametrize(("problems", "candidates"), [(1, 20), (250, 2)])
def test_nothing_overlaps_or_is_cut_off_in_an_evaluations_page(problems, candidates, tmp_path):
    write_page(made_up_scores(problems, candidates), tmp_path / "p.html")
    page = (tmp_path / "p.html").read_text()
    assert "Wrong elements of gradient" in page
    widths = (340, 1140)  # the narrowest with blocks, and with a table
    assert layout_faults(page, tmp_path, widths) == {str(width): [] for width in widths}


def test_each_kind_of_fault_is_detected(tmp_path):
    page = """<p>under<p style="margin-top: -30px">over
        <p style="overflow-x: auto; width: 20px">scrolled
        <p style="margin-left: 500px; white-space: nowrap">far
        <p style="font-size: 6px">tiny
        <div class="track" style="height: 20px"></div><p style="margin-top: -15px">legend"""
    faults = layout_faults(page, tmp_path)
    always = {"overlap: under | over", "cut off: scrolled", "too small: tiny"}
    assert set(faults["1280"]) == {*always, "overlap: a chart | legend"}
    assert set(faults["340"]) - set(faults["1280"]) == {"cut off: far"}
