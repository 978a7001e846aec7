import pytest

from hetbench.report import units


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(2.5e-7, "0.250 µs"), (0.00099999, "1.00 ms"), (0.09996, "100 ms"), (1234.5, "1,234 s")],
)
def test_durations_have_three_figures(seconds, text):
    assert units.duration(seconds) == text
