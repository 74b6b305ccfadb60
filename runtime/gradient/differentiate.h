// Internal: reverse-mode differentiation of a NetDef.
#pragma once

#include <span>

#include "doppio/proto/doppio.pb.h"
#include "doppio/runtime/gradient/seed.h"
#include "doppio/runtime/op/registry.h"

namespace doppio::internal {

// The operators that every backward pass needs, without blobs. The runtime knows none by name.
struct HelperOperators {
  OperatorDef sum;           // Of its inputs; runs in place.
  OperatorDef identity;      // Its input.
  OperatorDef ones_like;     // Its input's type and shape.
  OperatorDef zeros_like;    // Likewise.
  OperatorDef reshape_like;  // (values, a blob of the shape) -> (values), in place
  OperatorDef densify;       // (indices, values, a blob of the shape) -> (dense)
  OperatorDef join;          // (indices, values, indices, values, ...) -> (indices, values)
  // For the nets inside While and Do. The last two take the argument `slot`.
  OperatorDef flag;         // () -> (a bool), from the argument `value`
  OperatorDef create_tape;  // () -> (tape)
  OperatorDef push;         // (tape, value), or with the argument `shape_only` zeros like it
  OperatorDef pop;          // (tape) -> (value)
};

// The contract is that of AddGradientOperators, or with `sparse` of AddSparseGradientOperators.
Gradients Differentiate(NetDef& net, std::span<const GradientSeed> seeds, const Registry& registry,
                        const HelperOperators& helpers, bool sparse);

}  // namespace doppio::internal
