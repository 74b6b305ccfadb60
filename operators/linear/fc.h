// Fully connected layers.
#pragma once

#include "doppio/operators/affine_gradients.h"
#include "doppio/operators/linear/product.h"

namespace doppio::ops {

struct FCArgs {
  bool transposed = false;  // Whether W is [K, N].
  int64_t axis = 1;
  int64_t axis_w = 1;

  void Describe(Schema& op) {
    op.Input("X", kFloat32, "Activations.");
    op.Input("W", kFloat32, "Weights.");
    op.Arg("axis", axis, "The first axis of X that folds into K.");
    op.Arg("axis_w", axis_w, "The first axis of W that folds into its columns.");
  }
  MatrixProduct Resolve(const InputSpec& x, const InputSpec& w) const {
    const auto [m, k] = x.AsMatrix(axis);
    const auto [rows, columns] = w.AsMatrix(axis_w);
    const auto [w_k, n] = transposed ? std::pair(rows, columns) : std::pair(columns, rows);
    Require(k == w_k, "X {} has {} features, but W {} takes {}", x, k, w, w_k);
    return {GemmParams::Dense(m, k, n, false, !transposed),
            x.shape.Before(x.Axis(axis)).Append({n})};
  }
};

template <bool kTransposed>
struct FCForward : Composed {
  FCArgs args = {kTransposed};

  void Describe(Schema& op) {
    args.Describe(op);
    op.OptionalInput("b", kFloat32, "Bias, [N].");
    op.Output("Y", "The axes of X before `axis`, then N.");
  }
  Recipe Infer(Specs& io) const {
    const auto [x, w, b] = io.inputs<3>();
    MatrixProduct product = args.Resolve(x, w);
    product.gemm.bias = b.present;
    Require(!b.present || b.shape.elements() == product.gemm.n,
            "b is {}, but W {} gives {} features", b, w, product.gemm.n);
    return product.Forward(io);
  }
  static void Gradient(Backward& g) {
    AffineGradientArgs::Emit(g, kTransposed ? "FCTransposedGradient" : "FCGradient",
                             /*with_dx=*/true);
  }
};

template <bool kTransposed>
struct FCBackward : Composed {
  FCArgs args = {kTransposed};
  AffineGradientArgs outputs;

  void Describe(Schema& op) {
    args.Describe(op);
    outputs.Describe(op);
  }
  Recipe Infer(Specs& io) const {
    const auto [gemm, y] = args.Resolve(io.input(0), io.input(1));
    const AffineGradients wanted = outputs.Infer(io, y, gemm.n);
    const OperandGradient dw(gemm, Side::kB);
    const OperandGradient dx(gemm, Side::kA);
    const Reduction db = {Reducer::kSum, DType::kFloat32, {gemm.m, gemm.n}, {gemm.n}};
    return {dw.Flops() + (wanted.db ? db.Flops() : 0) + (wanted.dx ? dx.Flops() : 0),
            [=](const Toolkit& tools) {
              Chain chain;
              const std::string name = dw.AddTo(chain, tools, Out(0));
              if (wanted.db) chain.Add(tools.Reduce(db), {In(2)}, {Out(*wanted.db)});
              if (wanted.dx) dx.AddTo(chain, tools, Out(*wanted.dx));
              return chain.Finish(name);
            }};
  }
};

using FC =
    Named<"FC", FCForward<false>, "Y = X * transpose(W) + b, viewing X as [M, K] and W as [N, K].">;
using FCTransposed =
    Named<"FCTransposed", FCForward<true>, "Y = X * W + b, viewing X as [M, K] and W as [K, N].">;
using FCGradient = Named<"FCGradient", FCBackward<false>, "The gradients of FC.">;
using FCTransposedGradient =
    Named<"FCTransposedGradient", FCBackward<true>, "The gradients of FCTransposed.">;

}  // namespace doppio::ops
