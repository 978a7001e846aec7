"""The host side of the CUDA and OpenCL variants."""
