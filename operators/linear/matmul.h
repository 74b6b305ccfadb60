// MatMul and BatchMatMul.
#pragma once

#include "doppio/operators/linear/gemm.h"

namespace doppio::ops {

struct Product {
  Gemm gemm;
  Shape result;
};

struct MatMulArgs {
  bool trans_a = false;
  bool trans_b = false;
  int64_t axis_a = 1;
  int64_t axis_b = 1;

  void Describe(Schema& op);
  Product Resolve(const InputSpec& a, const InputSpec& b) const;
};

struct BatchMatMulArgs {
  bool trans_a = false;
  bool trans_b = false;
  bool broadcast = false;

  void Describe(Schema& op);
  Product Resolve(const InputSpec& a, const InputSpec& b) const;
};

template <class Args>
struct ProductForward {
  Args args;

  void Describe(Schema& op) {
    args.Describe(op);
    op.Output("Y", "The product.");
  }

  Gemm Infer(Specs& io) const {
    const Product product = args.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, DType::kFloat32, product.result);
    return product.gemm;
  }

  static double Flops(const Gemm& plan) { return plan.Flops(); }
  static Kernel Compose(const Gemm& plan, const auto& device) { return PrepareGemm(plan, device); }
};

template <class Args>
struct ProductBackward {
  Args args;

  void Describe(Schema& op) {
    args.Describe(op);
    op.Input("dY", kFloat32, "The gradient of the product.");
    op.Output("dA", "Shaped like A.");
    op.Output("dB", "Shaped like B.");
  }

  Gemm Infer(Specs& io) const {
    const auto [a, b, dy] = io.inputs<3>();
    const Product product = args.Resolve(a, b);
    RequireSpec(dy, {DType::kFloat32, product.result});
    io.SetOutput(0, DType::kFloat32, a.shape);
    io.SetOutput(1, DType::kFloat32, b.shape);
    return product.gemm;
  }

  static double Flops(const Gemm& plan) {
    return GemmGradientFlops(plan, Side::kA) + GemmGradientFlops(plan, Side::kB);
  }

  static Kernel Compose(const Gemm& plan, const auto& device) {
    const GemmSlots slots = {Chain::In(0), Chain::In(1), Chain::In(2)};
    Chain chain;
    AddGemmGradient(chain, plan, Side::kA, slots, Chain::Out(0), device);
    const std::string name = AddGemmGradient(chain, plan, Side::kB, slots, Chain::Out(1), device);
    return chain.Finish(name);
  }
};

struct MatMul : ProductForward<MatMulArgs> {
  static constexpr std::string_view kName = "MatMul";
  static constexpr std::string_view kDoc = "Y = A * B, viewing each as a matrix. Y has two axes.";
  static void Gradient(Backward& g) {
    g.Emit("MatMulGradient", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0), g.GradIn(1)});
  }
};

struct MatMulGradient : ProductBackward<MatMulArgs> {
  static constexpr std::string_view kName = "MatMulGradient";
  static constexpr std::string_view kDoc = "The gradients of MatMul. Caffe2 has no such operator.";
};

struct BatchMatMul : ProductForward<BatchMatMulArgs> {
  static constexpr std::string_view kName = "BatchMatMul";
  static constexpr std::string_view kDoc =
      "Multiplies the matrices in the last two axes. A vector acts as a row on the left and as a "
      "column on the right, and leaves no axis in Y; two vectors give [1].";
  static void Gradient(Backward& g) {
    g.Emit("BatchMatMulGradient", {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0), g.GradIn(1)});
  }
};

struct BatchMatMulGradient : ProductBackward<BatchMatMulArgs> {
  static constexpr std::string_view kName = "BatchMatMulGradient";
  static constexpr std::string_view kDoc =
      "The gradients of BatchMatMul. Caffe2 has no such operator.";
};

}  // namespace doppio::ops
