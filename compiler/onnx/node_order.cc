#include "doppio/compiler/onnx/node_order.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace doppio::onnx {
namespace {

// With what its graphs read from around them.
std::vector<std::string_view> ValuesReadBy(const wire::Node& node) {
  std::vector<std::string_view> read(node.inputs().begin(), node.inputs().end());
  for (const wire::Attribute& attribute : node.attributes()) {
    const wire::Graph& graph = attribute.graph();
    std::unordered_set<std::string_view> own;
    for (const wire::Port& input : graph.inputs()) own.insert(input.name());
    for (const wire::Tensor& tensor : graph.initializers()) own.insert(tensor.name());
    for (const wire::Node& inner : graph.nodes())
      own.insert(inner.outputs().begin(), inner.outputs().end());
    const auto add = [&](std::string_view name) {
      if (!own.contains(name)) read.push_back(name);
    };
    for (const wire::Node& inner : graph.nodes()) {
      for (const std::string_view name : ValuesReadBy(inner)) add(name);
    }
    for (const wire::Port& output : graph.outputs()) add(output.name());
  }
  return read;
}

}  // namespace

// Depth first, with a stack of its own, since a chain of nodes may be very long.
std::vector<wire::Node*> InRunningOrder(google::protobuf::RepeatedPtrField<wire::Node>& nodes) {
  std::unordered_map<std::string_view, int> writers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].outputs()) {
      if (!output.empty()) writers.try_emplace(output, i);
    }
  }
  std::vector<wire::Node*> order;
  std::vector<bool> visited(nodes.size());
  // Each node that is waiting, with the inputs that it has yet to follow.
  std::vector<std::pair<int, std::vector<std::string_view>>> waiting;
  const auto visit = [&](int node) {
    if (!visited[node]) waiting.emplace_back(node, ValuesReadBy(nodes[node]));
    visited[node] = true;
  };
  for (int first = 0; first < nodes.size(); ++first) {
    for (visit(first); !waiting.empty();) {
      auto& [node, inputs] = waiting.back();
      if (inputs.empty()) {
        order.push_back(&nodes[node]);
        waiting.pop_back();
        continue;
      }
      const auto writer = writers.find(inputs.back());
      inputs.pop_back();
      if (writer != writers.end()) visit(writer->second);
    }
  }
  return order;
}

}  // namespace doppio::onnx
