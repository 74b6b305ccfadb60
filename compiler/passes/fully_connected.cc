// Products with a constant matrix become FC, which the passes after these know.
#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/operators/linear/fc.h"
#include "doppio/operators/linear/matmul.h"

namespace doppio::ops {
namespace {

bool IsConstantMatrix(const Graph& graph, const std::string& value) {
  const Tensor* constant = FloatConstant(graph, value);
  return constant != nullptr && constant->shape().rank() == 2;
}

OperatorDef FullyConnectedOf(const Node& product, const std::string& w, bool transposed) {
  OperatorDef def = MakeOperator(transposed ? FC::kName : FCTransposed::kName,
                                 {product.input(0), w}, {product.output()});
  internal::ResetArgument(def, "axis").set_i(-1);
  return def;
}

}  // namespace

// Without `broadcast`, BatchMatMul must refuse a batch of matrices times one.
bool MultipliesRows(const Graph& graph, const Node& product) {
  const bool is_matrix = graph.type(product.input(0)).rank == 2;
  if (product.Arg<bool>("trans_a")) return false;
  if (product.Is<BatchMatMul>()) return is_matrix || product.Arg<bool>("broadcast");
  return is_matrix && product.Arg<int64_t>("axis_a") == 1 && product.Arg<int64_t>("axis_b") == 1;
}

bool TransposesMatrix(const Node& node) {
  return node.Is("Transpose") &&
         (node.Arg<Integers>("axes").empty() || node.Arg<Integers>("axes") == Integers{1, 0});
}

void ReadTransposedWeights(Graph& graph) {
  const auto swaps_axes = [&](const Node& node) {
    return TransposesMatrix(node) && IsConstantMatrix(graph, node.input(0));
  };
  const Node* transpose = nullptr;
  std::string x;
  Rewrite(graph, Op<MatMul, BatchMatMul>(Any(x), NodePattern(swaps_axes, {}).As(transpose)),
          [&](const Node& node) {
            if (!MultipliesRows(graph, node)) return false;
            graph.EmitFused({transpose, &node}, FullyConnectedOf(node, transpose->input(0),
                                                                 !node.Arg<bool>("trans_b")));
            return true;
          });
}

void MakeFullyConnected(Graph& graph) {
  Rewrite(graph, Op<MatMul, BatchMatMul>(), [&](const Node& node) {
    if (!IsConstantMatrix(graph, node.input(1)) || !MultipliesRows(graph, node)) return false;
    graph.Emit(FullyConnectedOf(node, node.input(1), node.Arg<bool>("trans_b")), node.sources());
    return true;
  });

  const Node* layer = nullptr;
  std::string bias;
  const NodePattern biased = Op<Add>(Op<FC, FCTransposed>().As(layer), Any(bias));
  Rewrite(graph, biased.Where(IsArithmetic).InEitherOrder(), [&](const Node& node) {
    if (layer->input_count() > 2 || !IsConstantMatrix(graph, layer->input(1)) ||
        layer->Arg<int64_t>("axis_w") != 1 || FloatConstant(graph, bias) == nullptr)
      return false;
    const int64_t outputs = graph.constant(layer->input(1))->shape()[layer->Is<FC>() ? 0 : 1];
    if (graph.constant(bias)->shape() != Shape{outputs}) return false;
    OperatorDef def = layer->def();
    def.add_input(bias);
    def.set_output(0, node.output());
    graph.EmitFused({layer, &node}, std::move(def));
    return true;
  });
}

}  // namespace doppio::ops
