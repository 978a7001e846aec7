// OpenCL entry point of the `opencl_paper` variant. The kernels are in paper.h.
#include "paper.h"
