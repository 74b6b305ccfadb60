// Internal: where an operator can run, as the reference and `benchmark_net --list_ops` say it.
#pragma once

#include "doppio/runtime/op/operator.h"

namespace doppio::internal {

// "host" is for a workspace op, which has no kernel. This needs neither a GPU nor the plugin.
constexpr std::string_view DeviceNames(const OpEntry& entry) {
  if (entry.cpu == nullptr) return "host";
  return entry.has_cuda ? "cpu, cuda" : "cpu";
}

}  // namespace doppio::internal
