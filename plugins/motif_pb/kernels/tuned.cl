// OpenCL entry point of the `opencl` variant. The kernels are in branch.h and bit_sliced.h.
#include "branch.h"
