#include "doppio/workspace/optimizer.h"

#include "doppio/operators/passes/passes.h"
#include "doppio/workspace/registry.h"

namespace doppio::internal {

Optimizer StandardOptimizer() {
  static const auto* const registry = new Registry(ops::FusedOperators(), &GlobalRegistry());
  return {ops::Passes(), *registry};
}

}  // namespace doppio::internal
