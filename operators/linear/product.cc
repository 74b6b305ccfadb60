#include "doppio/operators/linear/product.h"

namespace doppio::ops {

OperandGradient::OperandGradient(const GemmParams& forward, Side side) {
  const auto [m, k, n] = std::tuple(forward.m, forward.k, forward.n);
  const bool ta = forward.a.transposed;
  const bool tb = forward.b.transposed;
  const bool of_a = side == Side::kA;
  gemm_ =
      of_a ? (ta ? GemmParams::Dense(k, n, m, tb, true) : GemmParams::Dense(m, n, k, false, !tb))
           : (tb ? GemmParams::Dense(n, m, k, true, ta) : GemmParams::Dense(k, m, n, !ta, false));
  const bool dc_first = of_a ? !ta : tb;
  factors_ = {In(of_a ? 1 : 0), In(2)};
  if (dc_first) std::swap(factors_[0], factors_[1]);

  gemm_.batch = forward.batch;
  Shape stored = {gemm_.m, gemm_.n};
  int64_t dc_stride = m * n;
  for (auto axis = gemm_.batch.rbegin(); axis != gemm_.batch.rend(); ++axis) {
    const auto [size, own, other] =
        of_a ? *axis : WalkAxis{axis->size, axis->stride_b, axis->stride_a};
    *axis = dc_first ? WalkAxis{size, dc_stride, other} : WalkAxis{size, other, dc_stride};
    stored = Shape{own != 0 ? size : 1}.Append(stored);
    dc_stride *= size;
  }
  sum_ = {Reducer::kSum, DType::kFloat32, gemm_.ResultShape(), stored};
}

std::string OperandGradient::AddTo(Chain& chain, const Toolkit& tools, Slot gradient) const {
  const bool broadcast = sum_.from.elements() != sum_.to.elements();
  const Slot product = broadcast ? TemporaryFloats(chain, sum_.from) : gradient;
  const Kernel kernel = tools.Gemm(gemm_);
  chain.Add(kernel, factors_, {product});
  if (broadcast) chain.Add(tools.Reduce(sum_), {product}, {gradient});
  return kernel.name;
}

}  // namespace doppio::ops
