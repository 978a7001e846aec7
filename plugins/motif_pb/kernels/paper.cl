// The published mapping for OpenCL, which paper.h describes.
#include "paper.h"
