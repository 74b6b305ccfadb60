// Internal: the values of a CompiledGraph by number, so that a new shape looks up no name.
#pragma once

#include "doppio/compiler/compiled_graph.h"

namespace doppio::internal {

struct NumberedValues {
  static constexpr int kAfterRun = -1;

  struct Value {
    std::string_view name;  // It points into the graph.
    int owner;              // Of its memory: itself, unless it is a view.
    bool is_written = false;
    // The last operator that touches its memory, or kAfterRun for an output of the graph.
    int last_use = kAfterRun;
  };
  struct Ports {
    std::vector<int> inputs;
    std::vector<int> outputs;
  };

  explicit NumberedValues(const CompiledGraph& graph);

  std::vector<Value> values;
  std::vector<Ports> ops;
  std::vector<int> outputs;
};

}  // namespace doppio::internal
