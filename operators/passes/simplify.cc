#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/pointwise.h"
#include "doppio/operators/movement/identities.h"
#include "doppio/operators/passes/arithmetic_node.h"

namespace doppio::ops {

void DropNoOps(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    const bool passes_on = node.Is<Dropout, Sum, Copy, Alias, StopGradient>() && node.op().pure();
    if (!passes_on || node.def().input_size() != 1 || node.def().output_size() != 1) return false;
    graph.Substitute(node.output(), node.input(0));
    return true;
  });
}

void AlignLegacyBroadcasts(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    const std::optional<ArithmeticNode> op = ArithmeticNode::Of(node);
    if (!op || !op->legacy || !graph.constant(node.input(1))) return false;
    const std::string b = ReshapedConstant(graph, node.input(1), op->shapes.b);
    graph.Emit(OperatorOf(node.def().type(), {node.input(0), b}, {node.output()}), node.origins());
    return true;
  });
}

}  // namespace doppio::ops
