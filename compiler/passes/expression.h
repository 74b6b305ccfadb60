// Patterns for a function that an exporter has spelt out in arithmetic, as GELU often is.
#pragma once

#include "doppio/compiler/passes/queries.h"

namespace doppio::ops {

// Makes the patterns of one expression in a value X. It must outlive them.
class Expression {
 public:
  using Pattern = internal::pattern::ValuePattern;

  // The same value wherever it stands.
  Pattern X() { return internal::pattern::Same(x_); }
  // A constant of float32 with no axes. The first matches any, and the second one near `number`.
  static Pattern AnyNumber(float& number);
  static Pattern Number(double number);

  // Marks an operator as one that the fused operator replaces.
  Pattern Part(NodePattern node) { return internal::pattern::Collect(std::move(node), parts_); }
  template <class Operator>
  Pattern Of(Pattern operand) {
    return Part(Op<Operator>(std::move(operand)));
  }
  Pattern Plus(Pattern a, Pattern b) { return Part(SumOf(std::move(a), std::move(b))); }
  Pattern Times(Pattern a, Pattern b) { return Part(ProductOf(std::move(a), std::move(b))); }
  Pattern Over(Pattern a, Pattern b) { return Part(QuotientOf(std::move(a), std::move(b))); }
  // In any order and with any brackets.
  Pattern Times(const Pattern& a, const Pattern& b, const Pattern& c);
  Pattern Power(Pattern base, float exponent);

  // For the last operator, which is where a match starts.
  static NodePattern SumOf(Pattern a, Pattern b);
  static NodePattern ProductOf(Pattern a, Pattern b);
  static NodePattern QuotientOf(Pattern a, Pattern b);
  std::array<NodePattern, 3> ProductsOf(const Pattern& a, const Pattern& b, const Pattern& c);

  // These two are for use during a match. `def` gets X as its first input, and the output of
  // `last`.
  const std::string& x() const { return x_; }
  void Replace(Graph& graph, const Node& last, OperatorDef def) const;

 private:
  std::string x_;
  std::vector<const Node*> parts_;
};

}  // namespace doppio::ops
