#include "doppio/compiler/graph/frozen_weights.h"

namespace doppio::internal {

void FrozenWeights::Release(const std::string& name, std::function<Tensor()> unpack) {
  if (!releasing_) return;
  Blob& blob = *blobs_.Find(name);
  unpackers_[name] = std::move(unpack);
  specs_[name] = blob.tensor().spec();
  blob.Clear();
}

void FrozenWeights::Restore() {
  for (; !unpackers_.empty(); unpackers_.erase(unpackers_.begin())) {
    const auto& [name, unpack] = *unpackers_.begin();
    blobs_.Find(name)->Set(unpack());
    specs_.erase(name);
  }
}

}  // namespace doppio::internal
