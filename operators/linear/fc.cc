#include "doppio/operators/linear/fc.h"

namespace doppio::ops {

void FCShapes::DescribeOperands(Schema& op) {
  op.Input("X", kFloat32, "Activations.");
  op.Input("W", kFloat32, "Weights.");
  op.Arg("axis", axis_, "The first axis of X that folds into K.");
  op.Arg("axis_w", axis_w_, "The first axis of W that folds into its columns.");
}

Gemm FCShapes::Product(const InputSpec& x, const InputSpec& w) const {
  const auto [m, k] = x.AsMatrix(axis_);
  const auto [rows, columns] = w.AsMatrix(axis_w_);
  const int64_t w_k = transposed_ ? rows : columns;
  Require(k == w_k, "X {} has {} features, but W {} takes {}", x, k, w, w_k);
  return {.m = m, .k = k, .n = transposed_ ? columns : rows, .transpose_b = !transposed_};
}

Shape FCShapes::OutputShape(const InputSpec& x, const Gemm& gemm) const {
  return x.shape.Before(x.Axis(axis_)).Append({gemm.n});
}

void FCForward::Describe(Schema& op) {
  DescribeOperands(op);
  op.OptionalInput("b", kFloat32, "Bias, [N].");
  op.Output("Y", "The axes of X before `axis`, then N.");
}

Gemm FCForward::Infer(Specs& io) const {
  const auto [x, w, b] = io.inputs<3>();
  Gemm gemm = Product(x, w);
  gemm.bias = b.present;
  Require(!b.present || b.shape.elements() == gemm.n, "b is {}, but W {} gives {} features", b, w,
          gemm.n);
  io.SetOutput(0, DType::kFloat32, OutputShape(x, gemm));
  return gemm;
}

void FCForward::Gradient(Backward& g) const {
  AffineGradientArgs::Emit(g, transposed() ? FCTransposedGradient::kName : FCGradient::kName,
                           /*with_dx=*/true);
}

void FCBackward::Describe(Schema& op) {
  DescribeOperands(op);
  outputs_.Describe(op);
}

FCBackward::Plan FCBackward::Infer(Specs& io) const {
  const auto [x, w, dy] = io.inputs<3>();
  const Gemm gemm = Product(x, w);
  return {gemm, outputs_.Infer(io, OutputShape(x, gemm), gemm.n)};
}

double FCBackward::Flops(const Plan& plan) {
  return GemmGradientFlops(plan.gemm, Side::kB) +
         (plan.wanted.db ? plan.BiasGradient().Flops() : 0) +
         (plan.wanted.dx ? GemmGradientFlops(plan.gemm, Side::kA) : 0);
}

}  // namespace doppio::ops
