// A rotary embedding, as the operator or spelt out, that reads its input through strides.
#pragma once

#include "doppio/compiler/fused/parts.h"

namespace doppio::ops {

struct FusedRotary : FusedParts {
  static constexpr std::string_view kName = "FusedRotary";
  static constexpr std::string_view kDoc = "Its parts, as the kernel of RotaryEmbedding.";

  Params Infer(Specs& io) const;
};

}  // namespace doppio::ops
