"""A problem in KernelBench's format."""

from typing import Any

import torch


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = torch.nn.LayerNorm(width)

    def forward(self, x: Any) -> Any:
        return self.norm(x).relu()


def get_inputs() -> list[Any]:
    return [torch.rand(64, 256)]


def get_init_inputs() -> list[int]:
    return [256]
