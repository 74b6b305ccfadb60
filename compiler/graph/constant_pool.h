// Internal: lets the compilations of one model share their large constants. Two branches of an If
// that pack the same weight alike, say, then hold the result once. Thread-safe.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "doppio/runtime/net/resident_weights.h"

namespace doppio::internal {

class ConstantPool {
 public:
  // Returns an equal tensor that is still in use, if it finds one, and otherwise `tensor`.
  std::shared_ptr<const Tensor> Intern(Tensor tensor);

  const std::shared_ptr<ResidentWeights>& resident() const { return resident_; }

 private:
  std::shared_ptr<ResidentWeights> resident_ = std::make_shared<ResidentWeights>();
  std::mutex mutex_;
  std::unordered_map<size_t, std::weak_ptr<const Tensor>> by_fingerprint_;
};

}  // namespace doppio::internal
