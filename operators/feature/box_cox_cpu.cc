#include "doppio/operators/feature/encodings.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/feature/box_cox_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/elementary-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Through exp(x) - 1, which stays accurate as lambda1 nears 0.
HWY_FLATTEN void BoxCoxRows(const Buffers& io, int64_t columns, Share rows) {
  const float* lambda1 = io.in<float>(1);
  const float* lambda2 = io.in<float>(2);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* x = io.in<float>(0) + row * columns;
    float* y = io.out<float>(0) + row * columns;
    ForEachVector<float>(0, columns, [=](auto lanes) HWY_ATTR {
      const V power = lanes.Load(lambda1);
      const V logarithm = Logarithm(AtLeast(lanes.Load(x) + lanes.Load(lambda2), 1e-6F));
      const V exponent = power * logarithm;
      const V rise = IfThenElse(Abs(exponent) < F32(0.5), ExpMinusOne(Clamped(exponent, -1, 1)),
                                Exponential(exponent) - F32(1));
      lanes.Store(IfThenElse(power == F32(0), logarithm, rise / power), y);
    });
  }
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(BoxCoxRows);

Kernel::Function PrepareBoxCox(Shape::Matrix x) {
  return [x](const Buffers& io) {
    ParallelForDynamic(x.rows, 4 * x.columns, [&](Share rows) {
      HWY_DYNAMIC_DISPATCH(BoxCoxRows)(io, x.columns, rows);
    });
  };
}

}  // namespace doppio::ops
#endif
