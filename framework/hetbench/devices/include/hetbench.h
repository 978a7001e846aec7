// A thin dialect in which one kernel source is both CUDA C++ and OpenCL C 1.2.
//
// KERNEL marks an entry point and DEVICE a function that it calls. GLOBAL and LOCAL qualify
// pointers to device and to block-shared memory. SHARED declares block-shared memory, in a KERNEL.
#ifndef HETBENCH_H
#define HETBENCH_H

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef int i32;

#ifdef __OPENCL_VERSION__

typedef ulong u64;
typedef long i64;

#define KERNEL __kernel
#define BOUNDED_KERNEL(block, blocks_per_unit) \
    __kernel __attribute__((reqd_work_group_size(block, 1, 1)))
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#ifdef __SPIR__
#define RESTRICT  // Oclgrind cannot run what an inlined `restrict` becomes
#else
#define RESTRICT restrict
#endif

#define thread_in_grid() ((u32)get_global_id(0))
#define thread_in_block() ((u32)get_local_id(0))
#define block_in_grid() ((u32)get_group_id(0))
#define threads_in_grid() ((u32)get_global_size(0))
#define thread_in_grid_y() ((u32)get_global_id(1))
#define thread_in_grid_z() ((u32)get_global_id(2))
#define thread_in_block_y() ((u32)get_local_id(1))
#define thread_in_block_z() ((u32)get_local_id(2))
#define block_in_grid_y() ((u32)get_group_id(1))
#define block_in_grid_z() ((u32)get_group_id(2))
#define sync_block() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define make_uint2(x, y) ((uint2)(x, y))
#define make_uint4(x, y, z, w) ((uint4)(x, y, z, w))
#define fetch_add(pointer, amount) atomic_add(pointer, amount)

#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
// PoCL leaves OpenCL's built-in functions as calls, which costs more than their work.
DEVICE u32 popcount32(u32 word) { return __builtin_popcount(word); }
DEVICE u32 popcount64(u64 word) { return __builtin_popcountl(word); }
DEVICE u32 leading_zeros32(u32 word) { return word ? __builtin_clz(word) : 32; }
DEVICE u32 leading_zeros64(u64 word) { return word ? __builtin_clzl(word) : 64; }
#else
DEVICE u32 popcount32(u32 word) { return popcount(word); }
DEVICE u32 popcount64(u64 word) { return (u32)popcount(word); }
DEVICE u32 leading_zeros32(u32 word) { return clz(word); }
DEVICE u32 leading_zeros64(u64 word) { return (u32)clz(word); }
#endif

#else

typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__
#define BOUNDED_KERNEL(block, blocks_per_unit) \
    extern "C" __global__ __launch_bounds__(block, blocks_per_unit)
#define DEVICE static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define RESTRICT __restrict__

#define thread_in_grid() (blockIdx.x * blockDim.x + threadIdx.x)
#define thread_in_block() (threadIdx.x)
#define block_in_grid() (blockIdx.x)
#define threads_in_grid() (gridDim.x * blockDim.x)
#define thread_in_grid_y() (blockIdx.y * blockDim.y + threadIdx.y)
#define thread_in_grid_z() (blockIdx.z * blockDim.z + threadIdx.z)
#define thread_in_block_y() (threadIdx.y)
#define thread_in_block_z() (threadIdx.z)
#define block_in_grid_y() (blockIdx.y)
#define block_in_grid_z() (blockIdx.z)
#define sync_block() __syncthreads()
#define fetch_add(pointer, amount) atomicAdd(pointer, amount)

DEVICE u32 popcount32(u32 word) { return __popc(word); }
DEVICE u32 popcount64(u64 word) { return __popcll(word); }
DEVICE u32 leading_zeros32(u32 word) { return __clz(word); }
DEVICE u32 leading_zeros64(u64 word) { return __clzll(word); }

#endif

// Makes NVIDIA's compilers keep a 32-bit variable in a register instead of recomputing it.
#if defined(__CUDACC__) || defined(__NV_CL_C_VERSION)
#define NVIDIA_PTX
#define KEEP(variable) asm volatile("" : "+r"(variable))
#else
#define KEEP(variable)
#endif

// The index of the highest set bit. The word must not be zero.
DEVICE u32 highest_bit(u32 word) {
#ifdef NVIDIA_PTX
    u32 index;
    asm("bfind.u32 %0, %1;" : "=r"(index) : "r"(word));
    return index;
#else
    return 31 - leading_zeros32(word);
#endif
}

// The minimum and maximum of two scalars of one type. They evaluate an argument twice.
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) < (b) ? (b) : (a))

#endif
