"""hetbench's default tolerance beside other rules, on a corpus of right and faulty kernels.

The corpus is a file such as `../shared/inputs/numerics/corpus.py`. Each cell counts the right
kernels that a rule rejects, and the faulty ones that it passes.
"""

import argparse
import functools
import runpy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from hetbench.verification.calibration import calibrate
from hetbench.verification.rounding import Setting, judging
from hetbench.verification.rounding.verdict import rounding_difference

TYPES = (torch.float32, torch.float16, torch.bfloat16)
Passes = Callable[[Any], bool]


class Verdict(NamedTuple):
    rule: str
    case: str
    kind: str  # of the kernel: right or faulty
    kernel: str
    passes: bool


def ours(formula: Callable[..., Any], inputs: Sequence[Any], expected: Any) -> Passes:
    def reference(given: Any) -> dict[str, Any]:
        return {"y": formula(*given.values()).detach()}

    named = {str(number): array for number, array in enumerate(inputs)}
    setting = Setting(functools.cache(lambda: calibrate(reference, named, {"y": expected})))

    def passes(answer: Any) -> bool:
        with judging(setting):
            return rounding_difference("y", expected, answer, False) is None

    return passes


def rules(formula: Callable[..., Any], inputs: Sequence[Any]) -> Iterator[tuple[str, Passes]]:
    def in_double(*given: Any) -> Any:
        return formula(*(array.double() for array in given))

    eager, truth = formula(*inputs), in_double(*inputs)
    loose = 1e-4 if eager.dtype == torch.float32 else 1e-2

    def is_close(answer: Any) -> bool:
        try:
            torch.testing.assert_close(answer, truth.to(answer.dtype))
        except AssertionError:
            return False
        return True

    yield "hetbench, the formula as the reference", ours(formula, inputs, eager)
    yield "hetbench, a float64 reference", ours(in_double, inputs, truth)
    yield "torch.testing.assert_close", is_close
    yield "KernelBench", lambda answer: torch.allclose(answer, eager, loose, loose)
    yield (
        "twice eager's error",
        lambda y: (y - truth).abs().max() <= 2 * (eager - truth).abs().max(),
    )


def judge(cases: Callable[..., Any], dtype: Any, device: str) -> Iterator[Verdict]:
    for case in cases(dtype, device != "cpu"):
        torch.manual_seed(0)
        inputs = [array.to(device, dtype) for array in case.inputs()]
        answers = {
            (kind, name): kernel(*inputs)
            for kind in ("right", "faulty")
            for name, kernel in getattr(case, kind).items()
        }
        for rule, passes in rules(case.formula, inputs):
            for (kind, name), answer in answers.items():
                yield Verdict(rule, case.name, kind, name, bool(passes(answer)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--device", default="cpu", help="on a GPU, the corpus has its large sizes")
    options = parser.parse_args()
    cases = runpy.run_path(options.corpus)["cases"]
    verdicts = [verdict for dtype in TYPES for verdict in judge(cases, dtype, options.device)]
    counts = Counter((verdict.rule, verdict.kind, verdict.passes) for verdict in verdicts)
    print("| rule | right, rejected | faulty, passed |\n|---|--:|--:|")
    for rule in dict.fromkeys(verdict.rule for verdict in verdicts):
        cells = []
        for kind, passes in (("right", False), ("faulty", True)):
            total = counts[rule, kind, True] + counts[rule, kind, False]
            cells.append(f"{counts[rule, kind, passes]} of {total}")
        print(f"| {rule} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
