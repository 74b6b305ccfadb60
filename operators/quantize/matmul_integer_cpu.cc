// sum((a - za) * (b - zb)) = sum(a * b) - za * sum(b) - zb * sum(a - za). The terms are unsigned,
// so that they wrap around.
#include "doppio/kernels/quantize/signs.h"
#include "doppio/operators/quantize/matmul_integer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/quantize/matmul_integer_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/quantize/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

HWY_INLINE uint32_t SumOfBytes(const uint8_t* bytes, int64_t count) {
  const Tag<uint32_t> d;
  Vec<uint32_t> sums = Zero(d);
  ForEachVector<float>(0, count, [&](auto lanes) HWY_ATTR {
    sums = Add(sums, BitCast(d, LoadWidened(lanes, bytes)));
  });
  return GetLane(SumOfLanes(d, sums));
}

HWY_INLINE uint32_t ZeroPointAt(const MatMulInteger::Operand& operand, const void* zero_points,
                                int64_t line) {
  if (operand.zero_points == 0) return 0;
  return EightBitValue(operand.dtype, zero_points,
                       operand.zero_points == 1 ? 0 : line % operand.zero_points);
}

// `b_zeros` has one for each column of B.
HWY_FLATTEN void CorrectRows(const MatMulInteger::Params& p, const Buffers& io,
                             const uint32_t* b_zeros, Share rows) {
  Odometer product(p.batch, rows.begin / p.m);
  for (int64_t row = rows.begin, i = row % p.m; row < rows.end; ++row) {
    const int64_t a_row = product.a() * p.m + i;
    const uint32_t a_zero = ZeroPointAt(p.a, io.in<void>(2), a_row) + UnsignedShift(p.a.dtype);
    const uint32_t a_sum =
        SumOfBytes(io.in<uint8_t>(0) + a_row * p.k, p.k) - static_cast<uint32_t>(p.k) * a_zero;
    const uint32_t* b_sums = io.in<uint32_t>(1) + product.b() * p.n;
    const uint32_t* zeros = b_zeros + product.b() * p.n;
    uint32_t* y = io.out<uint32_t>(0) + row * p.n;
    ForEachVector<uint32_t>(0, p.n, [=](auto lanes) HWY_ATTR {
      const Vec<uint32_t> excess =
          Add(Mul(Splat(a_zero), lanes.Load(b_sums)), Mul(Splat(a_sum), lanes.Load(zeros)));
      lanes.Store(Sub(lanes.Load(y), excess), y);
    });
    if (++i < p.m) continue;
    i = 0;
    product.Advance();
  }
}

Kernel ZeroPointCorrection(const MatMulInteger::Params& p) {
  const int64_t columns = p.b.matrices * p.n;
  const auto run = [=](const Buffers& io) HWY_ATTR {
    auto* b_zeros = reinterpret_cast<uint32_t*>(io.scratch);
    for (int64_t j = 0; j < columns; ++j) b_zeros[j] = ZeroPointAt(p.b, io.in<void>(3), j);
    ParallelForDynamic(p.products * p.m, p.k + p.n,
                       [&](Share rows) HWY_ATTR { CorrectRows(p, io, b_zeros, rows); });
  };
  return {"zero points", run, columns * sizeof(uint32_t)};
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(ZeroPointCorrection);

Kernel PrepareZeroPointCorrection(const MatMulInteger::Params& params) {
  return HWY_DYNAMIC_DISPATCH(ZeroPointCorrection)(params);
}

}  // namespace doppio::ops
#endif
