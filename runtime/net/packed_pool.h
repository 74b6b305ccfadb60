// Internal: lets nets that run at once hold one copy of the weights that their kernels pack.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "doppio/runtime/tensor/memory.h"

namespace doppio::internal {

// It goes by content, since only a kernel knows which shapes give the same layout. Thread-safe.
class PackedPool {
 public:
  // A block in use that has the same bytes, or else `packed`. Neither may be written afterwards.
  std::shared_ptr<Memory> Share(std::shared_ptr<Memory> packed);

 private:
  std::mutex mutex_;
  std::multimap<size_t, std::weak_ptr<Memory>> by_size_;
};

}  // namespace doppio::internal
