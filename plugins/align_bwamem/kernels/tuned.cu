// The kernels of the `cuda` variant. Start reading at pipeline.h.
#include "pipeline.h"
