"""Puts NumPy's arrays into each library and place, with their strides where it has any."""

import numpy as np
import pytest

from hetbench.support.strides import storage_for, strides_of
from hetbench.verification.arrays import placed_like
from support import require

PLACES = ["torch", "jax", "torch on cuda", "cupy on cuda", "jax on cuda"]


def mover(place):
    """A function that copies a NumPy array there."""
    library, _, gpu = place.partition(" on ")
    if gpu:
        require("cuda")
    module = pytest.importorskip(library)
    if library == "jax":
        try:
            device = module.devices(gpu or "cpu")[0]
        except RuntimeError:
            pytest.skip("this JAX has no CUDA")
        return lambda array: module.device_put(np.array(array), device)
    like = module.zeros(1, device=gpu or "cpu") if library == "torch" else module.zeros(1)

    def move(array):
        if library == "numpy" or not (strides := strides_of(array)):
            return placed_like(array, like)
        strides = tuple(map(abs, strides))
        storage = placed_like(storage_for(array, strides), like)
        if library == "torch":
            return storage.as_strided(array.shape, [step // array.itemsize for step in strides])
        return module.ndarray(array.shape, array.dtype, storage.data, strides)

    return move


def scrambled(array, random):
    """The same values, with the axes in another order in memory and gaps along one."""
    if not array.ndim:
        return array
    order = random.permutation(array.ndim)
    spaced = array.transpose(order).repeat(2, -1)[..., ::2]
    return spaced.transpose(np.argsort(order))
