// Internal: the arguments of a RecurrentNetwork that hold nets.
#pragma once

#include <string_view>

#include "doppio/proto/doppio.pb.h"

namespace doppio::internal {

// Old files have it as text.
constexpr std::string_view kStepNet = "step_net";
// It is never run, so it may name operators and blobs that do not exist.
constexpr std::string_view kBackwardStepNet = "backward_step_net";

// The net that an argument holds as a message or as text. Throws Error for bad text.
NetDef NetIn(const Argument& arg);

}  // namespace doppio::internal
