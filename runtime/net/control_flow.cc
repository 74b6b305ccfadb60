#include "doppio/runtime/net/control_flow.h"

#include <algorithm>

#include "doppio/base/name_map.h"

namespace doppio::internal {
namespace {

const Argument& ArgumentOrEmpty(const OperatorDef& op, std::string_view name) {
  const auto found = std::ranges::find(op.arg(), name, &Argument::name);
  return found != op.arg().end() ? *found : Argument::default_instance();
}

}  // namespace

const NetDef& NetArgument(const OperatorDef& op, std::string_view name) {
  return ArgumentOrEmpty(op, name).n();
}

Argument& MutableArgument(OperatorDef& op, std::string_view name) {
  for (Argument& arg : *op.mutable_arg()) {
    if (arg.name() == name) return arg;
  }
  Argument& added = *op.add_arg();
  added.set_name(std::string(name));
  return added;
}

std::vector<Binding> BindingsOf(const BlobNames& blobs, std::span<const std::string> inner,
                                std::span<const int64_t> positions) {
  if (blobs.outputs.empty()) return {};
  // The compiler lists further inputs after the scope.
  Names outer(blobs.inputs.begin(), std::ranges::find(blobs.inputs, blobs.outputs.back()));
  outer.insert(outer.end(), blobs.outputs.begin(), blobs.outputs.end() - 1);
  const NameSet<std::string_view> outputs(blobs.outputs.begin(), blobs.outputs.end());
  std::vector<Binding> bindings;
  for (size_t i = 0; i < std::min(inner.size(), positions.size()); ++i) {
    if (positions[i] < 0 || positions[i] >= std::ssize(outer)) continue;
    bindings.push_back({inner[i], outer[positions[i]], outputs.contains(outer[positions[i]])});
  }
  return bindings;
}

std::vector<Binding> BindingsOf(const OperatorDef& op) {
  const auto& inner = ArgumentOrEmpty(op, "inner_blobs").strings();
  const auto& positions = ArgumentOrEmpty(op, "outer_blobs_idx").ints();
  return BindingsOf(
      {{op.input().begin(), op.input().end()}, {op.output().begin(), op.output().end()}},
      Names(inner.begin(), inner.end()), std::vector<int64_t>(positions.begin(), positions.end()));
}

void AddBinding(OperatorDef& op, const std::string& blob, bool is_output) {
  const int position = op.input_size() - 1 + (is_output ? op.output_size() - 1 : 0);
  auto& blobs = *(is_output ? op.mutable_output() : op.mutable_input());
  *blobs.Add() = blob;
  blobs.SwapElements(blobs.size() - 1, blobs.size() - 2);  // The scope stays last.
  MutableArgument(op, "inner_blobs").add_strings(blob);
  auto& positions = *MutableArgument(op, "outer_blobs_idx").mutable_ints();
  for (auto& other : positions) {
    if (other >= position && other < op.input_size() + op.output_size()) ++other;
  }
  positions.Add(position);
}

}  // namespace doppio::internal
