// Add, Sub, Mul and Div.
#pragma once

#include "doppio/operators/elementwise/broadcast_args.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

template <Arithmetic kArithmetic>
struct Binary : Composed {
  BroadcastArgs broadcast;

  void Describe(Schema& op) {
    op.Input("A", kNumbers, "The left operand.");
    op.Input("B", kNumbers, "The right operand, of the same type.");
    op.Output("C", "Of the broadcast shape.").InPlace({0, 1});
    broadcast.Describe(op);
  }

  Recipe Infer(Specs& io) const {
    const Broadcast shapes = broadcast.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, shapes.dtype, shapes.c);
    return {PerElement(1, shapes.c),
            [=](const Toolkit& tools) { return tools.Combine(kArithmetic, shapes); }};
  }

  static void Gradient(Backward& g) {
    constexpr std::array kTypes = {"AddGradient", "SubGradient", "MulGradient", "DivGradient"};
    std::vector inputs = {g.GradOut(0), g.In(0), g.In(1)};
    if (kArithmetic == Arithmetic::kDiv) inputs.push_back(g.Out(0));
    g.Emit(kTypes[static_cast<int>(kArithmetic)], inputs, {g.GradIn(0), g.GradIn(1)});
  }
};

using Add = Named<"Add", Binary<Arithmetic::kAdd>, "C = A + B, with broadcasting.">;
using Sub = Named<"Sub", Binary<Arithmetic::kSub>, "C = A - B, with broadcasting.">;
using Mul = Named<"Mul", Binary<Arithmetic::kMul>, "C = A * B, with broadcasting.">;
using Div =
    Named<"Div", Binary<Arithmetic::kDiv>,
          "C = A / B, with broadcasting. Integers round toward zero, and a zero among them is an "
          "error.">;

}  // namespace doppio::ops
