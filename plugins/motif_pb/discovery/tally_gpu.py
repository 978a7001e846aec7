"""The same counts as `tally_cpu`, with CUDA or OpenCL. `kernels/tally.h` has the mapping."""

import numpy as np

from hetbench import Accelerator, Array
from motif_pb.discovery.panel import Panel
from motif_pb.launches import KERNELS

BLOCK = 128
THREADS_A_LAUNCH = 1 << 24  # a thread's number must fit in 32 bits


def tally(device: Accelerator, forms: Array, length: int, panel: Panel) -> Array:
    """Counts by pattern, bin and distance. `forms` is from `patterns.on_strands`."""
    program = device.compile(f"{KERNELS}/tally{device.suffix}", {"STRANDS": forms.shape[1]})
    bins, sequences = 2 * panel.classes, len(panel.bins)
    stride = -(-len(forms) // BLOCK) * BLOCK
    step = max(THREADS_A_LAUNCH // stride, 1)
    with device.temporary():
        inputs = [device.upload(array) for array in (forms, panel.text, panel.bounds, panel.bins)]
        counts = device.zeros((len(forms), bins, length + 1), np.uint32)
        for first in range(0, sequences, step):
            numbers = map(np.uint32, (len(forms), length, bins, stride, first))
            threads = min(step, sequences - first) * stride
            device.launch(program, "tally", *inputs, *numbers, counts, threads=threads, block=BLOCK)
        return device.download(counts).copy()
