import io

import pytest
from rich.console import Console

from hetbench import Run, diff_runs
from hetbench.report.changes import print_changes
from hetbench.report.page import charts
from hetbench.report.page.roofline import roofline_chart
from hetbench.report.summary import size_sweeps, standings, summary_sentences, summary_table
from hetbench.report.terminal import PIPED_WIDTH, open_console, print_run
from in_process import bench_in_process
from rows import row, split_row


def sweep(gpu_totals, **params):
    """The CPU takes n seconds, for n of 10, 100 and 1,000."""
    rows = []
    for size, total in zip((10, 100, 1000), gpu_totals, strict=True):
        fields = {"params": {"n": size, **params}, "input_digest": f"{size}{params}"}
        rows += [row("cpu", size, **fields), row("cuda", total, "gpu", **fields)]
    return [(one.variant, one) for one in rows]


@pytest.mark.parametrize(
    ("totals", "fastest", "crossover"),
    [
        ([50, 50, 50], "cuda is the fastest on 2 of the 3 workloads; cpu on 1.", "n=10 and n=100."),
        ([5, 500, 500], "cuda is the fastest on 2 of the 3", "between n=100 and n=1,000."),
        ([1, 1, 1], "cuda is the fastest on all 3 workloads.", "at every size, from n=10."),
        ([1, 1, 2000], "cuda is the fastest on 2", "behind the best CPU variant at the largest"),
        ([50, None, 50], "cpu is the fastest on 2 of the 3", "between n=10 and n=1,000."),
    ],
)
def test_the_sentences_name_the_fastest_and_the_crossover(totals, fastest, crossover):
    first, second = summary_sentences(sweep(totals))
    assert first.startswith(f"By total, {fastest}")
    assert crossover in second


def test_a_lead_within_the_noise_is_said_to_be():
    for spread, is_noise in ((0.001, False), (0.3, True)):
        rows = [(name, row(name, total, spread=spread)) for name, total in (("a", 1), ("b", 1.05))]
        (sentence,) = summary_sentences(rows)
        assert "a is the fastest: 1.05× as fast as the next, b" in sentence
        assert ("within the noise" in sentence) == is_noise


@pytest.mark.parametrize(("slower", "is_noise"), [(1.05, True), (3, False)])
def test_with_one_process_a_lead_is_noise_if_the_intervals_overlap(slower, is_noise):
    samples = [0.8, 0.9, 1, 1, 1.1, 1.2]
    rows = [
        (name, row(name, total, samples={"total": [[total * sample for sample in samples]]}))
        for name, total in (("a", 1), ("b", slower))
    ]
    assert ("within the noise" in summary_sentences(rows)[0]) == is_noise


def many_variants():
    """Twenty variants on ten workloads. Variant n is the fastest on workload n, by half."""
    return [
        (f"v{n}", row(f"v{n}", 2 if n == w else 3 + n, workload=f"w{w}", input_digest=f"{w}"))
        for w in range(10)
        for n in range(20)
    ]


def test_with_many_variants_the_summary_keeps_to_the_leaders():
    assert summary_table(many_variants()).rows[4] == ["w4", "v4", "v0", "2.00 s", "1.50×"]
    assert summary_sentences(many_variants())[0].endswith("v1 on 1; v2 on 1; 7 others on 7.")


def test_a_variant_gains_no_rank_by_failing_its_slow_workloads():
    cpu, cuda = standings(sweep([1, None, None]))
    assert (cpu.name, cpu.wins, cpu.slowdown) == ("cpu", 2, pytest.approx(10 ** (1 / 3)))
    assert (cuda.name, cuda.wins, cuda.slowdown, len(cuda.rows)) == ("cuda", 1, 1, 1)


def test_each_value_of_another_parameter_is_a_sweep_of_its_own():
    rows = sweep([1, 1, 1], dtype="f4") + sweep([50, 50, 50], dtype="f8")
    assert [one.label for one in size_sweeps(rows)] == ["dtype=f4", "dtype=f8"]
    assert summary_sentences(rows)[2].startswith("With dtype=f8, the GPU overtakes")
    assert size_sweeps(rows[:2] + rows[-2:]) == []


def test_a_numeric_sweep_has_a_numeric_axis():
    (axes,) = charts.times_by_size(*size_sweeps(sweep([1, 2, 3]))).axes
    assert (axes.get_xlabel(), axes.get_xscale()) == ("n", "log")
    assert list(axes.lines[0].get_xdata()) == [10, 100, 1000]


def test_the_terminal_ends_with_the_summary_only_after_several_workloads():
    rows = sweep([50, None, 50])
    assert summary_table(rows).rows[1] == ["w n=100", "cpu", "100 s", "wrong"]
    for count, has_summary in ((6, True), (2, False)):
        console = Console(file=io.StringIO(), width=100)
        print_run(console, Run([one for _, one in rows[:count]]))
        assert console.file.getvalue().endswith("and n=1,000.\n") == has_summary


def test_the_tables_of_a_quick_comparison_fit_in_100_columns():
    samples = dict.fromkeys(("total", "kernel"), ((0.0293, *[0.0299] * 4, 0.0305),))
    rows = [
        row(variant, 0.0299, processes=1, unit="starts", device=device, samples=samples)
        for variant, device in (("reference", "cpu"), ("cpu", "cpu"), ("opencl_paper", "opencl:0"))
    ]
    print_run(open_console(text := io.StringIO()), Run(rows))
    assert "opencl:0 (CPU)  verified  29.9 ms ±" in text.getvalue()
    assert max(map(len, text.getvalue().splitlines())) <= 100


def test_in_a_pipe_a_wide_row_stays_on_one_line_and_later_text_is_wrapped_as_usual():
    name, text = "v" * PIPED_WIDTH, io.StringIO()
    print_run(open_console(text), Run([row(name, 1, device_name="word " * PIPED_WIDTH)]))
    lines = text.getvalue().splitlines()
    assert any(line.startswith(name) and "verified" in line for line in lines)
    assert max(len(line) for line in lines if "word" in line) <= PIPED_WIDTH


def test_in_a_pipe_a_wide_row_of_a_diff_stays_on_one_line():
    run = Run([row(name := "v" * 2 * PIPED_WIDTH, 1)])
    print_changes(open_console(text := io.StringIO()), diff_runs(run, run))
    assert any(name in line and "1.000" in line for line in text.getvalue().splitlines())


def test_a_row_lies_at_its_intensity_under_its_devices_roof():
    work, rates = {"float32": 8e9, "copy": 2e9}, {"float32": 100e9, "copy": 10e9}
    figure = roofline_chart([("a", row("a", 2.0, "gpu", work_amounts=work, ceiling_rates=rates))])
    point, roof = figure.axes[0].lines
    assert point.get_xydata().tolist() == [[4, 4]]
    assert roof.get_xydata().tolist() == [[1, 10], [10, 100], [40, 100]]
    assert roofline_chart([("a", row("a", 2.0))]) is None


def test_the_roofline_leaves_out_a_point_that_a_faster_one_covers():
    work, times = {"float32": 8e9, "copy": 2e9}, {"close": 2.02, "fast": 2.0, "slow": 8.0}
    figure = roofline_chart([(name, row(name, times[name], work_amounts=work)) for name in times])
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["fast", "slow"]
    assert "2 of 3" in figure.get_label()


def test_different_inputs_under_one_name_are_not_compared():
    rows = [(name, row(name, 1.0, input_digest=name)) for name in ("a", "b")]
    assert summary_table(rows).rows == [
        ["w (input a)", "a", "1.00 s", "-"],
        ["w (input b)", "b", "-", "1.00 s"],
    ]


def test_a_report_can_use_the_other_metric(tmp_path):
    Run([split_row("a", 1.0, 0.9), split_row("b", 2.0, 0.1)]).save_json(tmp_path / "run.json")
    for flags, sentence in (([], "By total, a is"), (["--metric=kernel"], "By kernel, b is")):
        bench_in_process("report", tmp_path / "run.json", "-o", tmp_path / "page.html", *flags)
        assert sentence in (tmp_path / "page.html").read_text()
