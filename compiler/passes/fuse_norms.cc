// A norm is found from the inside out: the division by the root mean square first, then the
// subtraction of the mean before it, and then the scale and the shift after it.
#include "doppio/compiler/fused/row_norm.h"
#include "doppio/compiler/passes/expression.h"
#include "doppio/operators/elementwise/unary.h"

namespace doppio::ops {
namespace {

using internal::ResetArgument;
using internal::pattern::Either;

OperatorDef MakeRowNorm(int64_t axis, float epsilon, bool centered) {
  OperatorDef def = MakeOperator(RowNorm::kName);
  ResetArgument(def, "axis").set_i(axis);
  ResetArgument(def, "epsilon").set_f(epsilon);
  ResetArgument(def, "centered").set_i(centered ? 1 : 0);
  return def;
}

NodePattern MeanOfLastAxis(const Graph& graph, Expression::Pattern operand) {
  const auto is_mean = [&graph](const Node& node) {
    if (!node.Is("ReduceMean") || node.input_count() != 1 || !node.Arg<bool>("keepdims"))
      return false;
    const auto& [dtype, rank] = graph.type(node.input(0));
    const auto& axes = node.Arg<Integers>("axes");
    return dtype == DType::kFloat32 && axes.size() == 1 && (axes[0] == -1 || axes[0] + 1 == rank);
  };
  return {is_mean, {std::move(operand)}};
}

void TakeNormOperators(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    const bool centered = node.Is("LayerNorm");
    if (!(centered || node.Is("RMSNorm")) || node.def().output_size() > 1) return false;
    const auto is_float64 = [&](const std::string& input) {
      return graph.type(input).dtype == DType::kFloat64;
    };
    if (std::ranges::any_of(node.def().input(), is_float64)) return false;
    if (centered && node.input_count() != (node.Arg<bool>("elementwise_affine") ? 3 : 1))
      return false;
    OperatorDef def = MakeRowNorm(node.Arg<int64_t>("axis"),
                                  node.Arg<float>(centered ? "epsilon" : "eps"), centered);
    *def.mutable_input() = node.def().input();
    def.add_output(node.output());
    graph.Emit(std::move(def), node.sources());
    return true;
  });
}

void FuseRootMeanSquare(Graph& graph) {
  Expression e;
  float epsilon = 0;
  const auto x = e.X();
  const auto square = Either(e.Power(x, 2), e.Of<Unary<formula::Sqr>>(x), e.Times(x, x));
  const auto mean = e.Plus(e.Part(MeanOfLastAxis(graph, square)), Expression::AnyNumber(epsilon));
  const auto root = e.Of<Unary<formula::Sqrt>>(mean);
  const auto inverse =
      Either(e.Of<Unary<formula::Reciprocal>>(root), e.Over(Expression::Number(1), root),
             e.Of<Unary<formula::Rsqrt>>(mean), e.Power(mean, -0.5));
  for (const NodePattern& norm :
       {Expression::QuotientOf(x, root), Expression::ProductOf(x, inverse)}) {
    Rewrite(graph, norm, [&](const Node& last) {
      e.Replace(graph, last, MakeRowNorm(-1, epsilon, /*centered=*/false));
      return true;
    });
  }
}

void FuseCentering(Graph& graph) {
  Expression e;
  const auto deviation =
      e.Part(Op<Sub>(e.X(), e.Part(MeanOfLastAxis(graph, e.X()))).Where(IsArithmetic));
  Rewrite(graph, Op<RowNorm>(deviation), [&](const Node& node) {
    const RowNorm& norm = *node.As<RowNorm>();
    if (node.input_count() > 1 || norm.axis != -1 || norm.centered) return false;
    e.Replace(graph, node, MakeRowNorm(-1, norm.epsilon, /*centered=*/true));
    return true;
  });
}

void FuseScaleAndShift(Graph& graph) {
  const Node* norm = nullptr;
  std::string operand;
  const NodePattern affine = Op<Mul, Add>(Op<RowNorm>().As(norm), Any(operand)).Where(IsArithmetic);
  Rewrite(graph, affine.InEitherOrder(), [&](const Node& node) {
    const bool is_next =
        node.Is<Mul>() ? norm->input_count() == RowNorm::kScale
                       : norm->input_count() == RowNorm::kShift && norm->As<RowNorm>()->broadcast;
    if (!is_next || FloatConstant(graph, operand) == nullptr) return false;
    OperatorDef def = norm->def();
    def.add_input(operand);
    def.set_output(0, node.output());
    ResetArgument(def, "broadcast").set_i(1);
    graph.EmitFused({norm, &node}, std::move(def));
    return true;
  });
}

}  // namespace

void FuseNorms(Graph& graph) {
  if (!graph.HasKernel(RowNorm::kName)) return;
  TakeNormOperators(graph);
  FuseRootMeanSquare(graph);
  FuseCentering(graph);
  FuseScaleAndShift(graph);
}

}  // namespace doppio::ops
