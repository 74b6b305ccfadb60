#include "doppio/compiler/passes/expression.h"

#include <cmath>

namespace doppio::ops {
namespace {

using internal::pattern::MatchRest;

std::optional<float> ScalarConstant(const Graph& graph, const std::string& value) {
  const Tensor* constant = FloatConstant(graph, value);
  if (constant == nullptr || constant->shape().rank() > 0) return std::nullopt;
  return constant->values<float>()[0];
}

}  // namespace

Expression::Pattern Expression::AnyNumber(float& number) {
  return [&number](const Graph& graph, const std::string& value, const MatchRest& rest) {
    const std::optional<float> found = ScalarConstant(graph, value);
    if (found) number = *found;
    return found && rest();
  };
}

// Models write constants such as sqrt(2) with as few as seven digits.
Expression::Pattern Expression::Number(double number) {
  constexpr double kTolerance = 5e-7;
  return [number](const Graph& graph, const std::string& value, const MatchRest& rest) {
    const std::optional<float> found = ScalarConstant(graph, value);
    return found && std::abs(*found - number) <= kTolerance * std::abs(number) && rest();
  };
}

Expression::Pattern Expression::Times(const Pattern& a, const Pattern& b, const Pattern& c) {
  const auto [first, second, third] = ProductsOf(a, b, c);
  return internal::pattern::Either(Part(first), Part(second), Part(third));
}

Expression::Pattern Expression::Power(Pattern base, float exponent) {
  const auto is_power = [exponent](const Node& node) {
    return node.Is("Pow") && node.input_count() == 1 &&
           node.Arg<std::optional<float>>("exponent") == exponent;
  };
  return Part({is_power, {std::move(base)}});
}

NodePattern Expression::SumOf(Pattern a, Pattern b) {
  return Op<Add>(std::move(a), std::move(b)).Where(IsArithmetic).InEitherOrder();
}

NodePattern Expression::ProductOf(Pattern a, Pattern b) {
  return Op<Mul>(std::move(a), std::move(b)).Where(IsArithmetic).InEitherOrder();
}

NodePattern Expression::QuotientOf(Pattern a, Pattern b) {
  return Op<Div>(std::move(a), std::move(b)).Where(IsArithmetic);
}

std::array<NodePattern, 3> Expression::ProductsOf(const Pattern& a, const Pattern& b,
                                                  const Pattern& c) {
  return {ProductOf(Times(a, b), c), ProductOf(Times(a, c), b), ProductOf(Times(b, c), a)};
}

void Expression::Replace(Graph& graph, const Node& last, OperatorDef def) const {
  def.add_input(x_);
  def.add_output(last.output());
  std::vector<const Node*> nodes = parts_;
  nodes.push_back(&last);
  graph.EmitFused(nodes, std::move(def));
}

}  // namespace doppio::ops
