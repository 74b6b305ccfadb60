// Internal: the weights that optimised nets share. They are a workspace's blobs, and do not change.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "doppio/runtime/net/blob_table.h"

namespace doppio::internal {

class Weights {
 public:
  explicit Weights(BlobTable& blobs) : blobs_(blobs) {}

  // Frees a weight that has been packed, so that it is not held twice. `unpack` must give it back
  // bit for bit. Does nothing once Keep has been called.
  void Retire(const std::string& name, std::function<Tensor()> unpack);

  // From now on, retires nothing: some net may read any weight as it is.
  void Keep() { retiring_ = false; }

  // Brings back all that were retired.
  void Restore();

  const std::map<std::string, TensorSpec>& retired() const { return specs_; }

 private:
  BlobTable& blobs_;
  bool retiring_ = true;
  std::map<std::string, TensorSpec> specs_;
  std::map<std::string, std::function<Tensor()>> unpackers_;
};

}  // namespace doppio::internal
