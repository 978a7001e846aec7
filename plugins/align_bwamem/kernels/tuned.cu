// The tuned kernels for CUDA. stages.h says how they map work to threads.
#include "stages.h"
