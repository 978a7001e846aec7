"""What is evaluated: the problems and their candidates, with all their code.

It travels to the workers as JSON, so a cluster's hosts need none of the files.
"""

from typing import Any, Literal

import msgspec

Dtype = Literal["float32", "float16", "bfloat16"]
Baseline = Literal["compile", "tf32"]
REFERENCE = "reference"


class Source(msgspec.Struct):
    path: str  # absolute
    label: str  # the path from the folder that the user named
    text: str
    is_named: bool = False  # the user gave this very file


class Entry(msgspec.Struct):
    """One workload. KernelBench's problems have one each, with no `line`."""

    problem: str
    source: Source  # a KernelBench problem, or a `definition.json`
    candidates: dict[str, Source]  # by the name of their variant
    line: dict[str, Any] | None = None  # of `workload.jsonl`


class Suite(msgspec.Struct):
    entries: dict[str, Entry]  # by the name of their workload
    dtype: Dtype = "float32"
    allows_tf32: bool = False
    baselines: list[Baseline] = []


def variant_name(number: int) -> str:
    return "candidate" if number == 1 else f"candidate_{number}"


def is_candidate(variant: str) -> bool:
    return variant.startswith(variant_name(1))
