// The tuned kernels for CUDA. branch.h says how they map work to threads.
#include "hetbench.h"

// OpenCL has these built in.
#define LANEWISE(op)                                                       \
    DEVICE uint4 operator op(uint4 a, uint4 b) {                           \
        return make_uint4(a.x op b.x, a.y op b.y, a.z op b.z, a.w op b.w); \
    }
LANEWISE(&)
LANEWISE(|)
LANEWISE(^)
DEVICE uint4 operator~(uint4 a) { return make_uint4(~a.x, ~a.y, ~a.z, ~a.w); }

#include "branch.h"
