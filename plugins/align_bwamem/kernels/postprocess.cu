// The kernels of post-processing, for CUDA. Start reading at postprocess.h.
#include "postprocess.h"
