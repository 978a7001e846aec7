"""Kernels at the size of a training step, and the script that people write to check and time one.

python real_size_cases.py CASE
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from triton.testing import do_bench

SEEDS = 5


class Case(NamedTuple):
    shapes: list[tuple[int, ...]]
    formula: Callable[..., Any]  # in float32
    kernel: Callable[..., Any]

    def inputs(self, dtype: str = "bfloat16") -> list[Any]:
        own_type = getattr(torch, dtype)
        return [torch.randn(shape, dtype=own_type, device="cuda") for shape in self.shapes]

    def reference(self, *inputs: Any) -> Any:
        return self.formula(*(tensor.float() for tensor in inputs)).to(inputs[0].dtype)


def attention(q: Any, k: Any, v: Any) -> Any:
    is_future = torch.ones(q.shape[2], q.shape[2], dtype=torch.bool, device=q.device).triu(1)
    scores = (q / q.shape[3] ** 0.5) @ k.mT
    return scores.masked_fill_(is_future, -torch.inf).softmax(-1) @ v


def fused_attention(q: Any, k: Any, v: Any) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


CASES = {
    "product": Case([(4096, 4096)] * 2, torch.matmul, torch.matmul),
    "attention": Case([(4, 32, 4096, 128)] * 3, attention, fused_attention),
    "relu": Case([(2048, 393_216)], torch.relu, torch.relu),
    "larger_relu": Case([(4096, 393_216)], torch.relu, lambda x: x.clamp(min=0)),
}


def check_and_time(name: str) -> None:
    case = CASES[name]
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        inputs = case.inputs()
        actual, expected = case.kernel(*inputs), case.reference(*inputs)
        torch.testing.assert_close(
            actual, expected, rtol=2e-2, atol=1 if name == "product" else 2e-2
        )
    print(do_bench(lambda: case.kernel(*inputs)), "ms")


if __name__ == "__main__":
    check_and_time(sys.argv[1])
