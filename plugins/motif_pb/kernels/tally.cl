// The scoring kernel for OpenCL. tally.h says how it maps work to threads.
#include "tally.h"
