"""Variants that use other libraries, and no device call of hetbench's.

Each leaves a slow kernel and its download running when it returns, so that its answer is right only
if hetbench waits for the foreign queue before it stops the clock.
"""

import numpy as np
from faulty import prepare, verify  # noqa: F401

from hetbench import Parameter, Plugin, Variant, Workload, hookimpl

# Each turn of the loop depends on the last, and the sum is never 1, which no compiler can tell.
BODY = """
    unsigned state = 2 * i;
    for (int turn = 0; turn < TURNS; turn++) state = state * state * 3 + state + 2;
    squares[i] = numbers[i] * numbers[i] + (state == 1);
"""
OPENCL = f"""#define TURNS 100000
kernel void square(global const long *numbers, global long *squares) {{
    int i = get_global_id(0); {BODY} }}"""
CUDA = f"""#define TURNS 2000000
extern "C" __global__ void square(const long *numbers, long *squares) {{
    int i = threadIdx.x; {BODY} }}"""


def pyopencl(count):
    import pyopencl as cl

    context = cl.create_some_context()
    kernel, events = cl.Program(context, OPENCL).build().square, []
    lasting, squares = cl.CommandQueue(context), np.empty(count, np.int64)
    source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, 8 * count) for _ in range(2))

    def run(numbers):
        # Every other run has a queue of its own, which nothing refers to afterwards.
        queue = cl.CommandQueue(context) if len(events) % 2 else lasting
        with cl.CommandQueue(context) as brief:
            cl.enqueue_copy(brief, source, numbers)
        kernel(queue, (count,), None, source, target)
        events.append(cl.enqueue_copy(queue, squares, target, is_blocking=False))
        return squares

    return run


def pycuda(count):
    from pycuda import autoinit, compiler, driver

    kernel = compiler.SourceModule(CUDA, no_extern_c=True).get_function("square")
    stream, squares = driver.Stream(1), driver.pagelocked_empty(count, np.int64)
    source, target = driver.mem_alloc(8 * count), driver.mem_alloc(8 * count)
    autoinit.context.pop()
    spare = autoinit.device.make_context()
    spare.pop()
    spare.detach()

    def run(numbers):
        autoinit.context.push()
        driver.memcpy_htod_async(source, numbers, stream)
        kernel(source, target, block=(count, 1, 1), stream=stream)
        driver.memcpy_dtoh_async(squares, target, stream)
        autoinit.context.pop()
        return squares

    return run


def cupy(count):
    import cupy
    import cupyx

    kernel, stream = cupy.RawKernel(CUDA, "square"), cupy.cuda.Stream(non_blocking=True)
    squares, target = cupyx.empty_pinned(count, np.int64), cupy.empty(count, np.int64)

    def run(numbers):
        with stream:
            kernel((1,), (count,), (cupy.asarray(numbers), target))
            return target.get(out=squares, blocking=False)

    return run


def numba(count):
    from numba import cuda

    @cuda.jit
    def square(numbers, squares):
        i = cuda.threadIdx.x
        state = 2 * i
        for _ in range(2_000_000):
            state = state * state * 3 + state + 2
        squares[i] = numbers[i] * numbers[i] + (state == 1)

    stream, squares = cuda.stream(), cuda.pinned_array(count, np.int64)
    source, target = cuda.device_array(count, np.int64), cuda.device_array(count, np.int64)

    def run(numbers):
        source.copy_to_device(numbers.copy(), stream=stream)
        square[1, count, stream](source, target)
        return target.copy_to_host(squares, stream=stream)

    return run


@hookimpl
def describe():
    backends = {"pyopencl": "opencl", "pycuda": "cuda", "cupy": "cuda", "numba": "cuda"}
    variants = [Variant(*pair) for pair in {"reference": "cpu", **backends}.items()]
    return Plugin("raw", variants, [Workload("small", {"n": 64})], parameters=[Parameter("n", int)])


@hookimpl
def setup(variant, problem):
    return np.square if variant.name == "reference" else globals()[variant.name](problem.items)


@hookimpl
def run_kernel(problem, state):
    return {"squares": state(problem.arrays["numbers"])}
