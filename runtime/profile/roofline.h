// Internal: how far each operator is from the hardware's limit.
#pragma once

#include "doppio/runtime/profile/profile.h"

namespace doppio::internal {

// Against `profile.limits`, which has every device in use. It raises them to what an operator has
// just shown to be possible.
void ApplyLimits(Profile& profile);

}  // namespace doppio::internal
