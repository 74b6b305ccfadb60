// The changes of order that the passes add, under names that tell them from the user's.
#pragma once

#include "doppio/operators/movement/layouts.h"

namespace doppio::ops {

struct ToChannelsLast : Reorder<true> {
  static constexpr std::string_view kName = "ToChannelsLast";
};

struct ToChannelsFirst : Reorder<false> {
  static constexpr std::string_view kName = "ToChannelsFirst";
};

}  // namespace doppio::ops
