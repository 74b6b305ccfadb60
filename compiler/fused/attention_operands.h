// Fits attention's operands, whose batch axes are any number and may broadcast, to the four axes
// that the operator Attention takes.
#pragma once

#include "doppio/kernels/copy/rearrange.h"
#include "doppio/operators/attention/attention.h"

namespace doppio::ops {

struct AttentionOperands {
  Shape q;
  // As it is stored, and the order of its axes that ends in [keys, width].
  Shape k;
  Integers k_order;
  Shape v;
  // Both broadcast to the scores.
  std::optional<TensorSpec> mask;
  std::optional<TensorSpec> alpha;
  // The mask is true where a query does not see a key.
  bool mask_hides = false;
  Shape scores;
};

struct FittedAttention {
  AttentionCall call;
  // For Q, K and V: the copy that transposes or repeats it, if it needs one.
  std::array<std::optional<Rearrangement>, 3> copies;
  bool mask_hides;

  // (Q, K, V, [mask], [alpha]) -> (Y)
  Kernel Prepare(const CpuDevice& cpu) const;
};

// Nothing, if they do not fit.
std::optional<FittedAttention> FitAttention(const Attention& attention,
                                            const AttentionOperands& operands);

}  // namespace doppio::ops
