// Internal: collects the operators and the weights that translations emit, and names their blobs.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "doppio/compiler/onnx/node.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/op/registry.h"

namespace doppio::onnx {

class NetBuilder {
 public:
  explicit NetBuilder(const internal::Registry& registry) : registry_(registry) {}

  // No new name will be `name`.
  void Reserve(const std::string& name) { names_.try_emplace(name); }
  // `stem` itself, if that is free.
  std::string NewName(const std::string& stem);

  // A tensor of 16-bit floats is widened.
  Value AddConstant(const std::string& name, Tensor tensor);
  // A weight that a call may replace.
  void AddDefault(const std::string& name, Tensor tensor);
  const Tensor* constant(const std::string& name) const;

  // Throws unless the operator takes the arguments and the inputs' types.
  void Emit(const std::string& name, std::string_view type, const Values& inputs, const Args& args,
            const Values& outputs);

  // Of the net that is being emitted to.
  int op_count() const { return nets_.back()->op_size(); }
  // Renames a blob in the operators from `first` on.
  void Rename(int first, const std::string& from, const std::string& to);

  // Until the matching EndNet, operators go to a new net.
  void BeginNet() { nets_.push_back(std::make_shared<NetDef>()); }
  std::shared_ptr<NetDef> EndNet();

  std::map<std::string, Tensor> TakeWeights() { return std::move(weights_); }

 private:
  const internal::Registry& registry_;
  std::unordered_map<std::string, int> names_;  // With the last number given to each.
  std::map<std::string, Tensor> weights_;
  std::unordered_set<std::string> defaults_;
  std::vector<std::shared_ptr<NetDef>> nets_;
};

}  // namespace doppio::onnx
