"""Judges candidates for the problems of KernelBench and SOL-ExecBench, in those suites' formats."""

from kernel_suites.evaluation import evaluate
from kernel_suites.scores import Scores

__all__ = ["Scores", "evaluate"]
