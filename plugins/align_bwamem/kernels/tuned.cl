// The tuned kernels for OpenCL. stages.h says how they map work to threads.
#include "stages.h"
