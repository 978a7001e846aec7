"""The probes of a CUDA or OpenCL device."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from hetbench.devices.accelerator import Accelerator
from hetbench.devices.arguments import Argument
from hetbench.worker.ceilings import tensor_cores

KERNELS = Path(__file__).with_name("probes.h")
BLOCK_THREADS = 256
COUNTERS = 32  # independent chains of operations per thread
READ_BYTES = 32  # the size of one random read
CACHED_BYTES, TRANSFER_BYTES = 8 << 20, 64 << 20


def make_probes(device: Accelerator) -> dict[str, Callable[[], float]]:
    program, is_gpu = device.compile(KERNELS, {"COUNTERS": COUNTERS}), device.info.is_gpu
    limit = min(device.free_bytes() // 4, device.max_buffer_bytes, 1 << (30 if is_gpu else 28))
    size = 1 << limit.bit_length() - 1
    threads = device.info.compute_units * BLOCK_THREADS * (32 if is_gpu else 4)
    source, target = device.empty(size // 4, np.uint32), device.empty(size // 4, np.uint32)
    sinks = device.empty(threads, np.uint32)  # written so that no work is optimized away

    def launch(name: str, count: int, *arguments: Argument) -> None:
        device.launch(program, name, *arguments, threads=count, block=BLOCK_THREADS)

    def copy() -> float:
        launch("copy", size // 16, source, target)
        return 2 * size

    def chase(span: int, steps: int = 128) -> float:
        mask = np.uint32(span // READ_BYTES - 1)
        launch("chase", threads, source, mask, np.uint32(steps), sinks)
        return threads * steps

    def count_bits(steps: int = 512) -> float:
        launch("count_bits", threads, np.uint32(steps), sinks)
        return threads * steps * COUNTERS

    def multiply_add(kernel: str, steps: int = 4096 if is_gpu else 256) -> float:
        launch(kernel, threads, np.uint32(steps), sinks)
        return 2 * threads * steps * COUNTERS

    launch("fill", size // 4, source)
    probes: dict[str, Callable[[], float]] = {
        "copy": copy,
        "random_read": functools.partial(chase, size),
        "cached_read": functools.partial(chase, min(CACHED_BYTES, size)),
        "popcount": count_bits,
        "float32": functools.partial(multiply_add, "float32"),
    }
    if device.info.backend == "cuda" or "float64" in program.native.kernel_names:
        probes["float64"] = functools.partial(multiply_add, "float64")
    if is_gpu:
        words = min(TRANSFER_BYTES, size) // 4
        data = device.download(source, words).copy()
        probes["upload"] = lambda: 4 * device.upload(data).shape[0]
        probes["download"] = lambda: device.download(source, words).nbytes
    if device.info.backend == "cuda":
        probes |= tensor_cores.make_probes(device)
    return probes
