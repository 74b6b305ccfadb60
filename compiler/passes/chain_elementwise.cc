#include "doppio/compiler/passes/queries.h"
#include "doppio/operators/elementwise/unary.h"

namespace doppio::ops {
namespace {

bool CanChain(const Node& node) {
  return node.Is<Relu, ElementwiseChain>() || IsArithmetic(node) ||
         (node.Is<Sum>() && node.input_count() > 1);
}

// What `node` does to its input at position `input`, which is 0 or 1.
Integers ActionsOf(const Node& node, int input) {
  using enum ElementwiseChain::Action;
  if (const auto* chain = node.As<ElementwiseChain>()) return chain->actions;
  if (node.Is<Relu>()) return {kClamp};
  if (node.Is<Sum>()) return Integers(node.input_count() - 1, kSum);
  const auto action = node.Is<Add>() ? kAdd : node.Is<Sub>() ? kSub : node.Is<Mul>() ? kMul : kDiv;
  return {input == 0 ? action : ElementwiseChain::Mirrored(action)};
}

void AppendLinks(const Node& node, int input, OperatorDef& chain, Argument& actions) {
  for (const int64_t action : ActionsOf(node, input)) actions.add_ints(action);
  for (int i = 0; i < node.input_count(); ++i) {
    if (i != input) chain.add_input(node.input(i));
  }
}

}  // namespace

void ChainElementwise(Graph& graph) {
  if (!graph.HasKernel(ElementwiseChain::kName)) return;
  const Node* first = nullptr;
  const NodePattern pair(CanChain, {NodePattern(CanChain, {}).As(first)});
  Rewrite(graph, pair.InEitherOrder(), [&](const Node& second) {
    if (graph.type(second.output()).dtype != DType::kFloat32) return false;
    // The chain can overwrite only the input that it starts from, so that should be no constant.
    const int start = IsArithmetic(*first) && graph.constant(first->input(0)) ? 1 : 0;
    OperatorDef def =
        MakeOperator(ElementwiseChain::kName, {first->input(start)}, {second.output()});
    Argument& actions = internal::ResetArgument(def, "actions");
    AppendLinks(*first, start, def, actions);
    AppendLinks(second, second.input(0) == first->output() ? 0 : 1, def, actions);
    if (actions.ints_size() > ElementwiseChain::kMaxActions) return false;
    graph.EmitFused({first, &second}, std::move(def));
    return true;
  });
}

}  // namespace doppio::ops
