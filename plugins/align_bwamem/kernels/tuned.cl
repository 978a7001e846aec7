// The kernels of the `opencl` variant. Start reading at pipeline.h.
#include "pipeline.h"
