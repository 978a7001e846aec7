"""Library variants of one softmax that a clock on the default stream would misread."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hetbench import Array, Benchmark

streams = Benchmark("streams", metric="kernel")


@streams.inputs
def inputs(rng: np.random.Generator, columns: int = 4096) -> dict[str, Array]:
    return {"x": rng.standard_normal((1024, columns), np.float32)}


@streams.reference
def reference(x: Array) -> Any:
    powers = np.exp(x.astype(np.float64))
    return powers / powers.sum(axis=1, keepdims=True)


@streams.variant("cuda", arrays="torch", setup=True)
def side_stream() -> Callable[[Any], Any]:
    """on a stream that the default one neither waits for nor holds back"""
    import torch

    stream = torch.cuda.Stream()

    def softmax(x: Any) -> Any:
        with torch.cuda.stream(stream):
            return x.softmax(dim=1)

    return softmax


@streams.variant("cuda", arrays="cupy")
def new_stream(x: Any) -> Any:
    """on a stream that is made and dropped within the call"""
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        powers = cupy.exp(x)
        return powers / powers.sum(axis=1, keepdims=True)


@streams.variant("cuda", arrays="torch")
def slow_host(x: Any) -> Any:
    """with a millisecond of host time between two kernels"""
    shifted = x - 1
    time.sleep(0.001)
    return shifted.softmax(dim=1)


@streams.variant("cuda", arrays="torch")
def waits(x: Any) -> Any:
    """with a wait for the device between two kernels"""
    return (x - x.max().item()).softmax(dim=1)


@streams.variant("cuda", arrays="torch", setup=True)
def graph(x: Any) -> Callable[[Any], Any]:
    """as a CUDA graph that `setup` captured"""
    import torch

    recorded, given = torch.cuda.CUDAGraph(), torch.empty_like(x)
    given.softmax(dim=1)
    with torch.cuda.graph(recorded):
        result = given.softmax(dim=1)

    def softmax(x: Any) -> Any:
        torch.add(x, 0, out=given)
        recorded.replay()
        return result

    return softmax
