#include "doppio/runtime/graph/passes.h"

namespace doppio::internal {

void DropDeadOperators(Graph& graph) {
  const auto unused = [&](const std::string& value) { return graph.uses(value) == 0; };
  graph.DropBackwards([&](const Node& node) {
    const auto& outputs = node.def().output();
    return node.op().pure() && std::all_of(outputs.begin(), outputs.end(), unused);
  });
  graph.Rewrite([&](const Node& node) {
    int kept = node.def().output_size();
    while (kept > 1 && unused(node.output(kept - 1)) &&
           node.op().signature().output(kept - 1).arity == Arity::kOptional)
      --kept;
    if (kept == node.def().output_size() || !node.op().pure()) return false;
    OperatorDef def = node.def();
    def.mutable_output()->DeleteSubrange(kept, def.output_size() - kept);
    if (!graph.Accepts(def)) return false;  // The arguments may call for an optional output.
    graph.Emit(std::move(def), node.origins());
    return true;
  });
}

void FoldConstants(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    const auto& inputs = node.def().input();
    const auto constant = [&](const std::string& value) {
      return graph.constant(value) != nullptr;
    };
    if (!node.op().pure() || !std::all_of(inputs.begin(), inputs.end(), constant)) return false;

    Environment own = {graph.registry(), std::make_shared<BlobTable>(), graph.host().threads,
                       graph.host().cancelled};
    for (const std::string& name : inputs) {
      const Tensor& value = *graph.constant(name);
      own.blobs->Own(name).Replace(
          [&](Tensor& tensor) { tensor = Borrowed(value.spec(), value.data(), value.device()); });
    }
    NetDef net;
    *net.add_op() = node.def();
    Net(net, std::array{node.first_origin()}, own).Run();
    for (const std::string& name : node.def().output()) {
      own.blobs->Own(name).Replace(
          [&](Tensor& tensor) { graph.SetConstant(name, std::move(tensor)); });
    }
    return true;
  });
}

}  // namespace doppio::internal
