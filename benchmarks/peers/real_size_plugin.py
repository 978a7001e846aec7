"""The cases of `real_size_cases.py` as a plugin, with no tolerance given."""

from typing import Any

from hetbench import Benchmark
from real_size_cases import CASES

cases = Benchmark("real_size", metric="kernel", arrays="torch")


@cases.inputs
def inputs(case: str = "product", dtype: str = "bfloat16") -> dict[str, Any]:
    return {"tensors": CASES[case].inputs(dtype)}


@cases.reference
def reference(case: str, tensors: list[Any]) -> Any:
    return CASES[case].reference(*tensors)


@cases.variant
def kernel(case: str, tensors: list[Any]) -> Any:
    return CASES[case].kernel(*tensors)
