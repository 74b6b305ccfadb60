// Add, Sub, Mul and Div of float32, as the passes ask about them.
#pragma once

#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/passes/passes.h"

namespace doppio::ops {

struct ArithmeticNode {
  static std::optional<ArithmeticNode> Of(const Node& node) {
    std::optional<ArithmeticNode> found;
    const auto consider = [&]<Arithmetic kArithmetic>(const Binary<kArithmetic>* op) {
      if (op == nullptr) return;
      found = {kArithmetic, op->broadcast.legacy(), std::any_cast<Broadcast>(node.plan())};
    };
    consider(node.As<Add>());
    consider(node.As<Sub>());
    consider(node.As<Mul>());
    consider(node.As<Div>());
    return found && found->shapes.dtype == DType::kFloat32 ? found : std::nullopt;
  }

  // Only one that broadcasts by NumPy's rule.
  static std::optional<ArithmeticNode> Plain(const Node& node) {
    const std::optional<ArithmeticNode> found = Of(node);
    return found && !found->legacy ? found : std::nullopt;
  }

  Arithmetic arithmetic;
  bool legacy;
  Broadcast shapes;
};

// A copy of a constant with the same elements in another shape.
inline std::string ReshapedConstant(Graph& graph, const std::string& name, const Shape& shape) {
  Tensor copy = graph.constant(name)->To({});
  copy.Resize({copy.dtype(), shape});
  return graph.NewConstant(name, std::move(copy));
}

}  // namespace doppio::ops
