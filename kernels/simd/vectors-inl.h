// The vector types of the target being compiled. Code that includes only this header, and uses only
// the operations in one_lane.cuh, compiles for every SIMD target and for the GPU.
#ifdef DOPPIO_GPU_CODE
#include "doppio/kernels/simd/one_lane.cuh"
#define DOPPIO_UNROLL _Pragma("unroll")
#else
#include "doppio/kernels/simd/lanes-inl.h"
#define DOPPIO_UNROLL _Pragma("GCC unroll 16")
#endif
