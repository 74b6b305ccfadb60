// A Concat that reads its inputs through strides. A decoder's new keys and values then go straight
// from their product to their place behind the past ones.
#pragma once

#include "doppio/compiler/fused/parts.h"

namespace doppio::ops {

struct StridedConcat : FusedParts {
  static constexpr std::string_view kName = "StridedConcat";
  static constexpr std::string_view kDoc = "Its parts, as one copy for each input of the Concat.";

  Params Infer(Specs& io) const;
};

}  // namespace doppio::ops
