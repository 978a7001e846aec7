// The published mapping for CUDA, which paper.h describes.
#include "paper.h"
