// The tuned kernels for OpenCL. branch.h says how they map work to threads.
#include "branch.h"
