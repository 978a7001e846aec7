// The scoring kernel for CUDA. tally.h says how it maps work to threads.
#include "tally.h"
