#include "doppio/runtime/net/resident_weights.h"

#include "doppio/runtime/net/streams.h"

namespace doppio::internal {

// The lock is held throughout, or callers that start together would each take the memory.
std::shared_ptr<const Tensor> ResidentWeights::On(Device gpu, const Tensor& constant,
                                                  Streams& streams) {
  const std::scoped_lock lock(mutex_);
  std::weak_ptr<const Tensor>& entry = copies_[{gpu, constant.data(), constant.spec().bytes()}];
  std::shared_ptr<const Tensor> copy = entry.lock();
  if (copy) return copy;
  copy = std::make_shared<const Tensor>(constant.To(gpu));
  streams.Wait();
  entry = copy;
  return copy;
}

void ResidentWeights::Prune() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
}

}  // namespace doppio::internal
