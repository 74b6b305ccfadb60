#include "doppio/operators/linear/gemm.h"

namespace doppio::ops {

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

double GemmGradientFlops(const Gemm& gemm, Side side) {
  const GradientProduct product = ProductFor(gemm, side);
  return product.gemm.Flops() + product.sum.Flops();
}

}  // namespace doppio::ops
