#include "doppio/runtime/net/packed_pool.h"

#include <cstring>

namespace doppio::internal {

std::shared_ptr<Memory> PackedPool::Share(std::shared_ptr<Memory> packed) {
  const size_t bytes = packed->capacity();
  const std::scoped_lock lock(mutex_);
  std::erase_if(by_size_, [](const auto& entry) { return entry.second.expired(); });
  for (auto [entry, end] = by_size_.equal_range(bytes); entry != end; ++entry) {
    std::shared_ptr<Memory> other = entry->second.lock();
    if (other && std::memcmp(other->data(), packed->data(), bytes) == 0) return other;
  }
  by_size_.emplace(bytes, packed);
  return packed;
}

}  // namespace doppio::internal
