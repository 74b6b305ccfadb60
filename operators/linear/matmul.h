// MatMul and BatchMatMul.
#pragma once

#include "doppio/operators/linear/product.h"

namespace doppio::ops {

struct MatMulArgs {
  static constexpr std::string_view kGradient = "MatMulGradient";
  bool trans_a = false;
  bool trans_b = false;
  int64_t axis_a = 1;
  int64_t axis_b = 1;

  void Describe(Schema& op);
  MatrixProduct Resolve(const InputSpec& a, const InputSpec& b) const;
};

struct BatchMatMulArgs {
  static constexpr std::string_view kGradient = "BatchMatMulGradient";
  bool trans_a = false;
  bool trans_b = false;
  bool broadcast = false;
  bool scalar_dot = false;

  void Describe(Schema& op);
  MatrixProduct Resolve(const InputSpec& a, const InputSpec& b) const;
};

template <class Args>
struct MatMulForward : Composed {
  Args args;

  void Describe(Schema& op) {
    args.Describe(op);
    op.Output("Y", "The product.");
  }
  Recipe Infer(Specs& io) const { return args.Resolve(io.input(0), io.input(1)).Forward(io); }
  static void Gradient(Backward& g) {
    g.Emit(Args::kGradient, {g.In(0), g.In(1), g.GradOut(0)}, {g.GradIn(0), g.GradIn(1)});
  }
};

template <class Args>
struct MatMulBackward : Composed {
  Args args;

  void Describe(Schema& op) {
    args.Describe(op);
    op.Input("dY", kFloat32, "The gradient of the product.");
    op.Output("dA", "Shaped like A.");
    op.Output("dB", "Shaped like B.");
  }

  Recipe Infer(Specs& io) const {
    const auto [a, b, dy] = io.inputs<3>();
    const MatrixProduct product = args.Resolve(a, b);
    RequireSpec(dy, {DType::kFloat32, product.result});
    io.SetOutput(0, DType::kFloat32, a.shape);
    io.SetOutput(1, DType::kFloat32, b.shape);
    const OperandGradient da(product.gemm, Side::kA);
    const OperandGradient db(product.gemm, Side::kB);
    return {da.Flops() + db.Flops(), [=](const Toolkit& tools) {
              Chain chain;
              da.AddTo(chain, tools, Out(0));
              return chain.Finish(db.AddTo(chain, tools, Out(1)));
            }};
  }
};

using MatMul = Named<"MatMul", MatMulForward<MatMulArgs>,
                     "Y = A * B, viewing each as a matrix. Y has two axes.">;
using MatMulGradient = Named<"MatMulGradient", MatMulBackward<MatMulArgs>,
                             "The gradients of MatMul. Caffe2 has no such operator.">;
using BatchMatMul = Named<
    "BatchMatMul", MatMulForward<BatchMatMulArgs>,
    "Multiplies the matrices in the last two axes. A vector acts as a row on the left and as a "
    "column on the right, and leaves no axis in Y; two vectors give [1].">;
using BatchMatMulGradient = Named<"BatchMatMulGradient", MatMulBackward<BatchMatMulArgs>,
                                  "The gradients of BatchMatMul. Caffe2 has no such operator.">;

}  // namespace doppio::ops
