// A fully connected layer whose weights stay compressed.
#pragma once

#include "doppio/kernels/reduce/reduction.h"
#include "doppio/operators/bitmask/layout.h"

namespace doppio::ops {

inline constexpr TypeList<float, Float16, BFloat16> kWeightTypes;

struct BitmaskFCParams {
  BitmaskLayout w;
  int64_t m;
  bool bias;

  Reduction BiasGradient() const { return {Reducer::kSum, DType::kFloat32, {m, w.rows}, {w.rows}}; }
};

class BitmaskFCShapes {
 public:
  // Only the weights that are present count.
  static double Flops(const BitmaskFCParams& params) {
    const auto& [w, m, bias] = params;
    return static_cast<double>(m) * static_cast<double>(2 * w.values + (bias ? w.rows : 0));
  }

  // Very sparse weights take fewer bytes once they are packed, since that drops the bitmask.
  static double Bytes(const BitmaskFCParams& params);

 protected:
  void DescribeWeights(Schema& op) {
    op.Input("values", kWeightTypes, "The weights that are not zero.");
    DescribeBitmaskIndex(op);
    op.Arg("axis", axis_, "The first axis of X that folds into K.");
  }

  BitmaskFCParams Product(Specs& io) const {
    const InputSpec x = io.input(0);
    const BitmaskLayout w = InferBitmask(io, 1);
    Require(w.shape.rank() == 2, "the weights have the shape {}, but must be [N, K]", w.shape);
    const auto [m, k] = x.AsMatrix(axis_);
    Require(k == w.columns, "X {} has {} features, but the weights of shape {} take {}", x, k,
            w.shape, w.columns);
    return {w, m, false};
  }

  Shape OutputShape(const InputSpec& x, const BitmaskFCParams& params) const {
    return x.shape.Before(x.Axis(axis_)).Append({params.w.rows});
  }

 private:
  int64_t axis_ = 1;
};

struct BitmaskFC : BitmaskFCShapes {
  static constexpr std::string_view kName = "BitmaskFC";
  static constexpr std::string_view kDoc =
      "Y = X * transpose(W) + b, viewing X as [M, K], for a W of [N, K] as BitmaskCompress gives "
      "it.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Activations.");
    DescribeWeights(op);
    op.OptionalInput("b", kFloat32, "Bias, [N].");
    op.Output("Y", "The axes of X before `axis`, then N.");
  }

  BitmaskFCParams Infer(Specs& io) const {
    BitmaskFCParams params = Product(io);
    const InputSpec b = io.input(5);
    params.bias = b.present;
    Require(!b.present || b.shape.elements() == params.w.rows,
            "b is {}, but the weights give {} features", b, params.w.rows);
    io.SetOutput(0, DType::kFloat32, OutputShape(io.input(0), params));
    return params;
  }

  static Kernel Cpu(const BitmaskFCParams& params, const CpuDevice& cpu);
  // The fastest kernel that reads the parts as they are, and so needs no memory for a packed copy.
  static Kernel CpuWithoutPacking(const BitmaskFCParams& params, const CpuDevice& cpu);
  static Kernel Cuda(const BitmaskFCParams& params, const CudaDevice& gpu);
  static void Gradient(Backward& g) {
    std::vector outputs = {g.GradIn(0)};
    if (g.input_count() > 5) outputs.push_back(g.GradIn(5));
    g.Emit("BitmaskFCGradient", {g.In(0), g.In(1), g.In(2), g.In(3), g.In(4), g.GradOut(0)},
           outputs);
  }
};

struct BitmaskFCGradient : BitmaskFCShapes {
  static constexpr std::string_view kName = "BitmaskFCGradient";
  static constexpr std::string_view kDoc = "The gradients of BitmaskFC. The weights have none.";

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "The forward activations.").ShapeOnly();
    DescribeWeights(op);
    op.Input("dY", kFloat32, "The gradient of the result.");
    op.Output("dX", "Shaped like X.");
    op.OptionalOutput("db", "[N].");
  }

  BitmaskFCParams Infer(Specs& io) const {
    BitmaskFCParams params = Product(io);
    params.bias = io.output_count() > 1;
    const InputSpec x = io.input(0);
    RequireSpec(io.input(5), {DType::kFloat32, OutputShape(x, params)});
    io.SetOutput(0, DType::kFloat32, x.shape);
    io.SetOutput(1, DType::kFloat32, {params.w.rows});
    return params;
  }

  static Kernel Cpu(const BitmaskFCParams& params, const CpuDevice& cpu);
  static Kernel Cuda(const BitmaskFCParams& params, const CudaDevice& gpu);
};

}  // namespace doppio::ops
