"""The arrays of PyTorch, CuPy and JAX, and the GPU on which those libraries launch."""
