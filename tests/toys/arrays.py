"""Variants that double an array through a library, rightly or not. `make` builds their plugin."""

import importlib

import numpy as np

import hetbench

MODULES = {"torch": "torch", "cupy": "cupy", "jax": "jax.numpy"}


def make(library, backend):
    plugin = hetbench.Benchmark("arrays")

    def variant(function):
        return plugin.variant(backend, arrays=library)(function)

    def own():
        return importlib.import_module(MODULES[library])

    @plugin.inputs
    def inputs(rng, n=1000):
        return {"x": rng.random((2, n), np.float32), "factor": np.float32(2)}

    @plugin.reference
    def reference(x, factor):
        return (factor * x).T

    @variant
    def right(x, factor):
        return (factor * x).T

    @variant
    def wrong_shape(x):
        return 2 * x

    @variant
    def wrong_type(x):
        return own().asarray(2 * x.T, dtype=own().float16)

    @variant
    def host_array(n):
        return np.zeros((n, 2), np.float32)

    @variant
    def changes_input(x):
        x *= 2
        return x.T

    @variant
    def wrong_device(x):
        if library == "torch":
            return (2 * x.T).to("meta" if backend == "cpu" else "cpu")
        import jax

        return jax.device_put(2 * x.T, jax.devices("cpu")[0])

    return plugin
