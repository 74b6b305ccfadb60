// The vectors of the target that is being compiled. Maths that includes only this, and keeps to the
// operations of cuda/one_lane.cuh, serves every SIMD target and the GPU.
#ifdef DOPPIO_GPU_CODE
#include "doppio/operators/cuda/one_lane.cuh"
#define DOPPIO_UNROLL _Pragma("unroll")
#else
#include "doppio/operators/simd/lanes-inl.h"
#define DOPPIO_UNROLL _Pragma("GCC unroll 16")
#endif
