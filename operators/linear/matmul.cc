#include "doppio/operators/linear/matmul.h"

#include "doppio/kernels/layout/broadcast.h"

namespace doppio::ops {
namespace {

void DescribeOperands(Schema& op, bool& trans_a, bool& trans_b) {
  op.Input("A", kFloat32, "The left factor.");
  op.Input("B", kFloat32, "The right factor.");
  op.Arg("trans_a", trans_a, "Whether to transpose A first.");
  op.Arg("trans_b", trans_b, "Whether to transpose B first.");
}

struct Factor {
  const InputSpec& spec;
  Shape::Matrix stored;
  bool transposed;

  int64_t rows() const { return transposed ? stored.columns : stored.rows; }
  int64_t columns() const { return transposed ? stored.rows : stored.columns; }
};

GemmParams Multiply(const Factor& a, const Factor& b) {
  Require(a.columns() == b.rows(), "the inner sizes differ: {} for A {} and {} for B {}",
          a.columns(), a.spec, b.rows(), b.spec);
  return GemmParams::Dense(a.rows(), a.columns(), b.columns(), a.transposed, b.transposed);
}

Factor LastTwoAxes(const InputSpec& spec, bool transposed, Side side) {
  const Shape& shape = spec.shape;
  Require(shape.rank() > 0, "{} is a scalar, but must be a vector or a matrix", spec);
  const int64_t last = shape[shape.rank() - 1];
  if (shape.rank() > 1) return {spec, {shape[shape.rank() - 2], last}, transposed};
  return {spec, side == Side::kA ? Shape::Matrix{1, last} : Shape::Matrix{last, 1}, false};
}

Shape BatchAxes(const Shape& shape) { return shape.Before(std::max(shape.rank() - 2, 0)); }

}  // namespace

void MatMulArgs::Describe(Schema& op) {
  DescribeOperands(op, trans_a, trans_b);
  op.Arg("axis_a", axis_a, "The first axis of A that folds into its columns.");
  op.Arg("axis_b", axis_b, "The same for B.");
}

MatrixProduct MatMulArgs::Resolve(const InputSpec& a, const InputSpec& b) const {
  const GemmParams gemm =
      Multiply({a, a.AsMatrix(axis_a), trans_a}, {b, b.AsMatrix(axis_b), trans_b});
  return {gemm, {gemm.m, gemm.n}};
}

void BatchMatMulArgs::Describe(Schema& op) {
  DescribeOperands(op, trans_a, trans_b);
  op.Arg("broadcast", broadcast, "Lets the leading axes differ, by NumPy's rule.");
  op.Arg("scalar_dot", scalar_dot, "Two vectors give a scalar, as in NumPy, and not [1].");
}

MatrixProduct BatchMatMulArgs::Resolve(const InputSpec& a, const InputSpec& b) const {
  GemmParams gemm = Multiply(LastTwoAxes(a, trans_a, Side::kA), LastTwoAxes(b, trans_b, Side::kB));
  const Shape batch_a = BatchAxes(a.shape);
  const Shape batch_b = BatchAxes(b.shape);
  const std::optional<Shape> batch = BroadcastShape(batch_a, batch_b);
  Require(batch.has_value(), "the leading axes of {} and {} do not match", a, b);

  // As in Caffe2, a vector, or an operand that only lacks leading 1s, needs no broadcast=1.
  const bool has_vector = a.shape.rank() == 1 || b.shape.rank() == 1;
  const bool alike =
      batch_a.elements() == batch->elements() && batch_b.elements() == batch->elements();
  Require(broadcast || has_vector || alike, "the leading axes of {} and {} differ; set broadcast=1",
          a, b);

  Shape result = *batch;
  if (a.shape.rank() > 1) result = result.Append({gemm.m});
  if (b.shape.rank() > 1 || (a.shape.rank() == 1 && !scalar_dot)) result = result.Append({gemm.n});

  // Many matrices times one is a single, taller product.
  if (batch_b.elements() == 1 && !gemm.a.transposed) {
    gemm.m *= batch->elements();
    return {gemm, result};
  }
  for (const WalkAxis& axis : MergedAxes(*batch, batch_a, batch_b))
    gemm.batch.push_back(
        {axis.size, axis.stride_a * gemm.m * gemm.k, axis.stride_b * gemm.k * gemm.n});
  return {gemm, result};
}

}  // namespace doppio::ops
