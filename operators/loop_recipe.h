// The recipe of an operator that is one loop.
#pragma once

#include "doppio/operators/recipe.h"

namespace doppio::ops {

// Calls `body` for each element of `shape`, on the operator's own inputs and outputs.
inline Recipe LoopRecipe(double flops, const LoopBody& body, const Shape& shape) {
  return {PerElement(flops, shape), [body, count = shape.elements()](const Toolkit& tools) {
            return tools.ForEach(body, {count});
          }};
}

}  // namespace doppio::ops
