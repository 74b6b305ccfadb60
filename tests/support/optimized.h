// A net run both as written and after some passes.
#pragma once

#include "doppio/compiler/compiled_net.h"
#include "doppio/tests/support/operator_case.h"

namespace doppio::test {

using internal::Names;

struct Optimized {
  // "Conv+Relu MaxPool", as the profile has them.
  std::string steps;
  // "PackedConv MaxPool"
  std::string types;
  size_t activation_bytes;
};

// Expects the same outputs both ways. `net` reads random weights of these shapes, all positive if
// the name starts with "positive" and mostly zeros if it ends with "pruned", and the input "x",
// which takes each of `x_shapes` in turn.
Optimized CheckOptimized(const NetDef& net, const std::map<std::string, Shape>& weights,
                         const std::vector<Shape>& x_shapes, const Names& outputs,
                         std::span<const internal::Pass> passes = ops::StandardPasses(),
                         int threads = 3);

}  // namespace doppio::test
