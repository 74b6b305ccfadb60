#include "doppio/runtime/net/packed_weights.h"

namespace doppio::internal {

std::byte* PackedWeights::FindOrPack(const Kernel::Packing& packing, Buffers buffers) {
  if (packing.layout.empty()) return nullptr;
  for (int i = 0; i < packing.input_count; ++i) {
    if (!is_constant_[packing.input + i]) return nullptr;
  }
  std::unique_lock lock(mutex_);
  if (by_layout_.contains(packing.layout)) return by_layout_[packing.layout].data();
  lock.unlock();  // Packing is slow. If two threads do it at once, the first result stays.
  Memory packed;
  packed.Reserve(packing.bytes);
  buffers.packed = packed.data();
  packing.run(buffers);
  lock.lock();
  return by_layout_.try_emplace(packing.layout, std::move(packed)).first->second.data();
}

}  // namespace doppio::internal
