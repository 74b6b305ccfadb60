#include "doppio/compiler/passes/evaluate.h"

namespace doppio::ops {

std::vector<Tensor> RunNode(const internal::Graph& graph, const internal::Node& node,
                            std::vector<Tensor> inputs) {
  internal::Environment own = {graph.registry(), std::make_shared<internal::BlobTable>(),
                               graph.host().threads, graph.host().cancelled};
  for (int i = 0; i < node.input_count(); ++i)
    own.blobs->Own(node.input(i)).Set(std::move(inputs[i]));
  NetDef net;
  *net.add_op() = node.def();
  net.mutable_op(0)->clear_device_option();
  internal::Net(net, std::array{node.first_source()}, own).Run();
  std::vector<Tensor> outputs;
  for (const std::string& name : node.def().output())
    outputs.push_back(own.blobs->Own(name).Take());
  return outputs;
}

bool FoldIfConstant(internal::Graph& graph, const internal::Node& node) {
  const auto constant = [&](const std::string& value) { return graph.constant(value) != nullptr; };
  const bool measures_a_list =
      (node.Is("Shape") || node.Is("Size")) && graph.IsFromShapes(node.input(0));
  if (!measures_a_list && !(node.op().pure() && std::ranges::all_of(node.def().input(), constant)))
    return false;

  std::vector<Tensor> inputs;
  for (const std::string& name : node.def().input()) {
    const Tensor* value = graph.constant(name).get();
    inputs.push_back(value != nullptr ? internal::Borrowed(value->spec(), value->data())
                                      : internal::Borrowed(graph.FixedSpec(name), nullptr));
  }
  for (int i = 0; Tensor & output : RunNode(graph, node, std::move(inputs)))
    graph.SetConstant(node.output(i++), std::move(output));
  return true;
}

}  // namespace doppio::ops
