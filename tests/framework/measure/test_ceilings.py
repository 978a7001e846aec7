"""The probes do the work that they are credited with."""

import numpy as np

from hetbench.measure.ceilings.on_accelerator import KERNELS


def scramble(words):
    words = (words ^ words >> 16) * np.uint32(0x7FEB352D)
    return (words ^ words >> 15) * np.uint32(0x846CA68B)


def test_the_probes_kernels(accelerator):
    program = accelerator.compile(KERNELS, {"COUNTERS": 2})
    table, ends = accelerator.empty(512, np.uint32), accelerator.empty(64, np.uint32)

    def launch(name, *arguments, threads=64):
        accelerator.launch(program, name, *arguments, threads=threads, block=16)
        return accelerator.download(arguments[-1])

    words = launch("fill", table, threads=512).copy()
    assert np.array_equal(launch("copy", table, ends, threads=16), words[:64])
    states, counters = np.arange(64, dtype=np.uint32), scramble(np.arange(128, dtype=np.uint32))
    sums = np.bitwise_xor.reduce(words.reshape(64, 2, 4), axis=2).sum(axis=1, dtype=np.uint32)
    for _ in range(5):
        states += sums[scramble(states) >> 4 & 63]
        counters += np.array([int(counter).bit_count() for counter in counters], np.uint32)
    assert np.array_equal(launch("chase", table, np.uint32(63), np.uint32(5), ends), states)
    assert np.array_equal(launch("count_bits", np.uint32(5), ends), counters[::2] ^ counters[1::2])
