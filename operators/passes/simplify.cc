#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/pointwise.h"
#include "doppio/operators/movement/identities.h"
#include "doppio/operators/norm/batch_norm.h"
#include "doppio/operators/passes/arithmetic_node.h"

namespace doppio::ops {
namespace {

void RequireIsTestIn(const OperatorDef& def) {
  bool given = false;
  for (const Argument& arg : def.arg()) {
    given |= arg.name() == "is_test";
    for (const OperatorDef& inner : arg.n().op()) RequireIsTestIn(inner);
  }
  Require(given || (def.type() != Dropout::kName && def.type() != SpatialBN::kName),
          "the {} that writes '{}' has no argument is_test, so it would train; set is_test=1 for "
          "inference, or is_test=0 if that is meant",
          def.type(), def.output().empty() ? "" : def.output(0));
}

}  // namespace

void RequireIsTest(Graph& graph) {
  for (const Node& node : graph.nodes()) RequireIsTestIn(node.def());
}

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
