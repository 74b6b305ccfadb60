// Internal: the copies of a model's constants on its GPUs. Every thread and every compilation that
// reads a constant there shares one copy. Thread-safe.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "doppio/runtime/tensor/tensor.h"

namespace doppio::internal {

class Streams;

class ResidentWeights {
 public:
  // The copy is complete, so any stream may read it. It must be dropped before `constant` is, since
  // it is found by that one's address.
  std::shared_ptr<const Tensor> On(Device gpu, const Tensor& constant, Streams& streams);

  // Forgets the copies that have been dropped.
  void Prune();

 private:
  std::mutex mutex_;
  std::map<std::tuple<Device, const void*, size_t>, std::weak_ptr<const Tensor>> copies_;
};

}  // namespace doppio::internal
