"""`evaluate`, the function behind `bench evaluate`."""

import hashlib
import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

import hetbench
from hetbench import InputError, Interrupted, cache_folder, write_whole
from kernel_suites.building import compile_ahead
from kernel_suites.discovery import find_entries
from kernel_suites.judging import ALL
from kernel_suites.scores import Scores
from kernel_suites.suite import Suite

TIMEOUT_SECONDS = 600.0
PLUGIN = """from kernel_suites.judging import Judge

# The judge's own source: {}
globals().update(Judge.from_json({!r}).hooks)
"""


def evaluate(
    problems: str | Path,
    candidates: str | Path,
    *,
    dtype: str = "float32",
    allow_tf32: bool = False,
    baselines: Sequence[str] = (),
    timeout: float = TIMEOUT_SECONDS,
    progress: Callable[[float, float, str], None] = lambda *_: None,
    **settings: Any,
) -> Scores:
    """Judge and time the candidates. The arguments are those of `bench evaluate`.

    `settings` go to `hetbench.compare`, such as `verify_only`, `json`, `resume` and `cluster`.
    After Ctrl-C, the scores are those so far, and their `run` is `interrupted`.
    """
    if not importlib.util.find_spec("torch"):
        raise InputError("PyTorch is not installed; pip install torch")
    entries, unanswered = find_entries(Path(problems), Path(candidates))
    chosen = {"dtype": dtype, "allows_tf32": allow_tf32, "baselines": sorted(set(baselines))}
    try:
        suite = msgspec.convert({"entries": {}, **chosen}, Suite)
    except msgspec.ValidationError:
        raise InputError(
            "--dtype is float32, float16 or bfloat16, and --baseline is compile or tf32"
        ) from None
    suite.entries = entries
    if settings.get("cluster") is None:
        sources = {own.text: own for entry in entries.values() for own in entry.candidates.values()}
        compile_ahead(sources.values(), timeout, progress)
    try:
        run = hetbench.compare(
            _as_plugin(suite),
            workloads=[ALL],
            timeout=timeout,
            progress=progress,
            brisk=True,
            **settings,
        )
    except Interrupted as interruption:
        run = interruption.run
    return Scores(run, {name: entry.problem for name, entry in entries.items()}, unanswered)


def _as_plugin(suite: Suite) -> Path:
    """A file that changes with any problem, candidate or setting, so `--resume` notices that."""
    own = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
    text = PLUGIN.format(hashlib.sha256(own).hexdigest(), msgspec.json.encode(suite)).encode()
    path = cache_folder("kernel_suites", hashlib.sha256(text).hexdigest()[:24]) / "evaluated.py"
    with write_whole(path) as stream:
        stream.write(text)
    return path
