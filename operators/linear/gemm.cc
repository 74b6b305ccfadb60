#include "doppio/operators/linear/gemm.h"

#include "doppio/operators/reduce/reduction.h"

namespace doppio::ops {
namespace {

// A gradient is another product, with dC as one factor and the other operand as the other.
struct GradientProduct {
  Gemm gemm;
  bool dc_first;
  // Over the batch axes along which the operand was broadcast.
  Reduction sum;
};

GradientProduct ProductFor(const Gemm& g, Side side) {
  const bool ta = g.transpose_a;
  const bool tb = g.transpose_b;
  const bool dc_first = side == Side::kA ? !ta : tb;
  Gemm product = side == Side::kA
                     ? (ta ? Gemm{g.k, g.n, g.m, tb, true} : Gemm{g.m, g.n, g.k, false, !tb})
                     : (tb ? Gemm{g.n, g.m, g.k, true, ta} : Gemm{g.k, g.m, g.n, !ta, false});
  const Shape& own = side == Side::kA ? g.batch_a : g.batch_b;
  const Shape& other = side == Side::kA ? g.batch_b : g.batch_a;
  product.batch_a = dc_first ? g.batch_c : other;
  product.batch_b = dc_first ? other : g.batch_c;
  product.batch_c = g.batch_c;
  const Shape matrix = {product.m, product.n};
  return {product,
          dc_first,
          {Reducer::kSum, DType::kFloat32, g.batch_c.Append(matrix), own.Append(matrix)}};
}

}  // namespace

std::string AddGemmGradient(Chain& chain, const Gemm& gemm, Side side, const GemmSlots& slots,
                            Slot gradient) {
  const auto [product, dc_first, sum] = ProductFor(gemm, side);
  const Slot other = side == Side::kA ? slots.b : slots.a;
  const bool broadcast = sum.from.elements() != sum.to.elements();
  const Slot target = broadcast ? chain.Temporary(sum.from.elements() * sizeof(float)) : gradient;
  const Kernel kernel = PrepareGemm(product);
  chain.Add(kernel, dc_first ? std::vector{slots.dc, other} : std::vector{other, slots.dc},
            {target});
  if (broadcast) chain.Add(PrepareReduction(sum), {target}, {gradient});
  return kernel.name;
}

double GemmGradientFlops(const Gemm& gemm, Side side) {
  const GradientProduct product = ProductFor(gemm, side);
  return product.gemm.Flops() + product.sum.Flops();
}

}  // namespace doppio::ops
