#include "doppio/runtime/graph/weights.h"

namespace doppio::internal {

void Weights::Retire(const std::string& name, std::function<Tensor()> unpack) {
  if (!retiring_) return;
  Blob& blob = *blobs_.Find(name);
  unpackers_[name] = std::move(unpack);
  specs_[name] = blob.tensor().spec();
  blob.Replace([](Tensor& tensor) { tensor = Tensor(); });
}

void Weights::Restore() {
  for (; !unpackers_.empty(); unpackers_.erase(unpackers_.begin())) {
    const auto& [name, unpack] = *unpackers_.begin();
    Tensor value = unpack();
    blobs_.Find(name)->Replace([&](Tensor& tensor) { tensor = std::move(value); });
    specs_.erase(name);
  }
}

}  // namespace doppio::internal
