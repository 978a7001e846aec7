// OpenCL entry point of the `opencl` variant. The kernels are in branch.h and tables.h.
#include "branch.h"
