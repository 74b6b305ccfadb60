// Attention that a net has spelt out: product, scale, masks, softmax or entmax, and product, with
// whatever splits its heads and joins them again.
#pragma once

#include "doppio/compiler/fused/parts.h"

namespace doppio::ops {

struct FusedAttention : FusedParts {
  static constexpr std::string_view kName = "FusedAttention";
  static constexpr std::string_view kDoc = "Its parts, as one kernel of attention.";

  Params Infer(Specs& io) const;
};

}  // namespace doppio::ops
