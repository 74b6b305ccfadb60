#include "doppio/runtime/net/fallbacks.h"

#include <mutex>
#include <utility>

#include "doppio/base/log.h"
#include "doppio/base/safepoint.h"
#include "doppio/base/text.h"

namespace doppio::internal {
namespace {

struct NotedFallbacks {
  std::mutex mutex;
  std::set<std::string> types;
};

// Never destroyed, since the application's static destructors may still run nets.
NotedFallbacks& FallbacksOfProcess() {
  static auto* const noted = new NotedFallbacks;
  return *noted;
}

bool IsFirstFallback(std::string_view type) {
  const LibraryCall call;
  const std::scoped_lock lock(FallbacksOfProcess().mutex);
  return FallbacksOfProcess().types.emplace(type).second;
}

}  // namespace

void NoteFallback(const OpEntry& op, std::span<const TensorSpec> inputs) {
  if (!IsFirstFallback(op.name)) return;
  std::vector<std::string> specs;
  for (const TensorSpec& input : inputs) specs.push_back(ToString(input));
  Warn(fmt::format("{} has no CUDA kernel{}, so it runs on the CPU, between copies", op.name,
                   op.has_cuda ? " for its arguments and the inputs " + Join(specs, ", ") : ""));
}

std::set<std::string> TakeFallbacks() {
  const LibraryCall call;
  const std::scoped_lock lock(FallbacksOfProcess().mutex);
  return std::exchange(FallbacksOfProcess().types, {});
}

}  // namespace doppio::internal
