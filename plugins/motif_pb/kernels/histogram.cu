// CUDA entry point of the distance histogram kernel, which is in histogram.h.
#include "histogram.h"
