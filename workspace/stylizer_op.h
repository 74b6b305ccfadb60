// Internal: the operator that starts Caffe2's style transfer nets. It is a workspace op because it
// reads a blob that no net names.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

std::span<const OpEntry> StylizerOps();

}  // namespace doppio::internal
