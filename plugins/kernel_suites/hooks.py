"""The installed plugin: the command `bench evaluate`, and a sample problem that tries it out."""

from pathlib import Path

from kernel_suites.command import evaluate
from kernel_suites.judging import Judge
from kernel_suites.suite import Entry, Source, Suite, variant_name

_file = Path(__file__).with_name("sample.py")
_sample = Source(str(_file), _file.name, _file.read_text(), is_named=True)
_suite = Suite({"sample": Entry("sample", _sample, {variant_name(1): _sample})})
globals().update(Judge(_suite, {"evaluate": evaluate}).hooks)
