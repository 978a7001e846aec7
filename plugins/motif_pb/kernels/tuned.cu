// CUDA entry point of the `cuda` variant. The kernels are in branch.h and tables.h.
#include "hetbench.h"

#if !TENSOR_CORES
// Bitwise operators on uint4, which OpenCL has built in and CUDA lacks.
#define ELEMENTWISE(op)                                                    \
    DEVICE uint4 operator op(uint4 a, uint4 b) {                           \
        return make_uint4(a.x op b.x, a.y op b.y, a.z op b.z, a.w op b.w); \
    }
ELEMENTWISE(&)
ELEMENTWISE(|)
ELEMENTWISE(^)
DEVICE uint4 operator~(uint4 a) { return make_uint4(~a.x, ~a.y, ~a.z, ~a.w); }
#endif

#include "branch.h"
