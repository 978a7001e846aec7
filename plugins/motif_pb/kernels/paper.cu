// CUDA entry point of the `cuda_paper` variant. The kernels are in paper.h.
#include "paper.h"
