// The kernels of post-processing, for OpenCL. Start reading at postprocess.h.
#include "postprocess.h"
