// Internal: what a CompiledGraph keeps for an operator that holds nets, such as If or Loop. Such a
// net is compiled when it first runs, since only then are the ranks of its inputs known. The result
// is left here for the other threads. Thread-safe.
#pragma once

#include <map>
#include <mutex>

#include "doppio/compiler/graph/graph.h"

namespace doppio::internal {

// workspace/nested_net.cc defines it.
struct NestedPool;

class NestedGraphs {
 public:
  NestedGraphs(const Graph& graph, const Node& node) : constants_(graph.weights().constants()) {
    for (const std::string& name : node.def().input())
      is_constant_.push_back(graph.constant(name) != nullptr);
    for (int i = 0; i < node.def().output_size(); ++i) {
      if (graph.uses(node.output(i)) > 0) used_outputs_.push_back(i);
    }
  }

  // A constant input has the same memory in every thread, for as long as this lives.
  bool IsConstant(size_t input) const { return is_constant_[input]; }
  const std::vector<int>& used_outputs() const { return used_outputs_; }
  const std::shared_ptr<ConstantPool>& constants() const { return constants_; }

  // Returns the first pool that any thread has offered for the net of this argument.
  std::shared_ptr<NestedPool> Share(std::string_view argument,
                                    const std::shared_ptr<NestedPool>& pool) {
    const std::scoped_lock lock(mutex_);
    return pools_.try_emplace(std::string(argument), pool).first->second;
  }

 private:
  std::vector<bool> is_constant_;
  std::vector<int> used_outputs_;
  std::shared_ptr<ConstantPool> constants_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<NestedPool>> pools_;
};

}  // namespace doppio::internal
