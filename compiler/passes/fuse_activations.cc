#include <numbers>

#include "doppio/compiler/passes/expression.h"
#include "doppio/operators/elementwise/unary.h"

namespace doppio::ops {
namespace {

// x * (1 + share) / 2, where `share` is erf or its approximation by tanh.
void FuseGelu(Graph& graph, Expression& e, const Expression::Pattern& share, bool by_tanh) {
  const auto number = Expression::Number;
  for (const NodePattern& gelu : e.ProductsOf(e.X(), number(0.5), e.Plus(share, number(1)))) {
    Rewrite(graph, gelu, [&](const Node& last) {
      OperatorDef def = MakeOperator(formula::Gelu::kName);
      internal::ResetArgument(def, "fast_gelu").set_i(by_tanh ? 1 : 0);
      e.Replace(graph, last, std::move(def));
      return true;
    });
  }
}

}  // namespace

void FuseActivations(Graph& graph) {
  using internal::pattern::Either;
  using std::numbers::sqrt2;
  const auto number = Expression::Number;
  Expression e;
  const auto x = e.X();

  const auto scaled = Either(e.Over(x, number(sqrt2)), e.Times(x, number(1 / sqrt2)));
  FuseGelu(graph, e, e.Of<Unary<formula::Erf>>(scaled), /*by_tanh=*/false);

  const auto outer = number(sqrt2 * std::numbers::inv_sqrtpi);
  const auto cubic = number(0.044715);
  const auto cube = Either(e.Power(x, 3), e.Times(e.Times(x, x), x));
  const auto inner = Either(e.Times(outer, e.Plus(x, e.Times(cubic, cube))),
                            e.Times(outer, x, e.Plus(number(1), e.Times(cubic, x, x))));
  FuseGelu(graph, e, e.Of<Unary<formula::Tanh>>(inner), /*by_tanh=*/true);

  Rewrite(graph, Expression::ProductOf(x, e.Of<Unary<formula::Sigmoid>>(x)), [&](const Node& last) {
    e.Replace(graph, last, MakeOperator(formula::Swish::kName));
    return true;
  });
}

}  // namespace doppio::ops
