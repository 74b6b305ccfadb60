#include "doppio/compiler/numbered_values.h"

namespace doppio::internal {

NumberedValues::NumberedValues(const CompiledGraph& graph) {
  NameMap<int, std::string_view> numbers;
  const auto use = [&](const std::string& name, int op) {
    const auto [entry, is_new] = numbers.try_emplace(name, static_cast<int>(values.size()));
    const int number = entry->second;
    if (is_new) values.push_back({name, numbers.at(graph.OwnerOf(name))});
    values[values[number].owner].last_use = op;
    return number;
  };
  for (int i = 0; i < std::ssize(graph.ops); ++i) {
    Ports& ports = ops.emplace_back();
    for (const std::string& name : graph.ops[i].inputs()) ports.inputs.push_back(use(name, i));
    for (const std::string& name : graph.ops[i].outputs()) ports.outputs.push_back(use(name, i));
    for (const int output : ports.outputs) values[output].is_written = true;
  }
  for (const std::string& name : graph.outputs) outputs.push_back(use(name, kAfterRun));
}

}  // namespace doppio::internal
