"""The host code of the CUDA and OpenCL variants. Start reading at `variant.py`.

Each stage's module launches the kernels of the header that has its name in `kernels/`. Arguments
are given under the kernel's own parameter names, and hetbench checks their names and types.
"""
