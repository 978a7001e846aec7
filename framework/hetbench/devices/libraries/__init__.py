"""The arrays of PyTorch, CuPy and JAX, and the GPU on which those libraries launch.

- On `cpu`, the inputs and the answer are copied outside the clock.
- PyTorch gets each input with the strides that it was made with, but a negative stride as a
  positive one. CuPy and JAX get a packed copy. A NumPy scalar arrives as a Python number.
- An answer of another library, or on another device, fails the row. A Python number is allowed. A
  strided result, such as a transposed view, is made contiguous, and that is timed.
- The inputs are checked for changes after calls 1, 2, 4, 8 and so on.
- The returned arrays are poisoned after each call, since the library's allocator will hand their
  memory out again. In the audit, PyTorch's and CuPy's new arrays get poison and guard bands too.
  Before PyTorch 2.9 that would switch `torch.compile` off, so there it is left out for `setup` and
  for a variant that compiles, whose row says so.
- JAX gets `jax_enable_x64` if an input has a 64-bit type, and does not preallocate the GPU's
  memory.
- Peak memory adds what PyTorch's or CuPy's allocator held. For JAX it is unknown.
- Where events cannot time a call, `kernel` is the time in which CUPTI saw any of its kernels,
  copies or fills run. Tracing slows a process's later launches, so it follows the undisturbed
  calls.
"""
