#include "doppio/compiler/graph/frozen_weights.h"

namespace doppio::internal {

void FrozenWeights::Release(const std::string& name, std::function<Tensor()> unpack) {
  if (!releasing_ || kept_.contains(name)) return;
  Blob& blob = *blobs_.Find(name);
  unpackers_[name] = std::move(unpack);
  specs_[name] = blob.tensor().spec();
  blob.Clear();
}

void FrozenWeights::Keep(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (specs_.contains(name) || blobs_.Find(name) == nullptr) continue;
    kept_.insert(name);
    unpackers_.erase(name);
  }
}

void FrozenWeights::Restore() {
  for (; !specs_.empty(); specs_.erase(specs_.begin())) {
    const std::string& name = specs_.begin()->first;
    blobs_.Find(name)->Set(unpackers_.at(name)());
  }
}

void FrozenWeights::ReleaseRestored() {
  for (const auto& [name, unpack] : unpackers_) {
    if (!specs_.contains(name)) Release(name, unpack);
  }
}

}  // namespace doppio::internal
