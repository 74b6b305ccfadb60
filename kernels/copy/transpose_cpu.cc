#include "doppio/kernels/copy/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/copy/transpose_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

TransposeFunction GetTranspose() { return &Transpose<float>; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(GetTranspose);

TransposeFunction ChooseTranspose() { return HWY_DYNAMIC_DISPATCH(GetTranspose)(); }

}  // namespace doppio::ops
#endif
