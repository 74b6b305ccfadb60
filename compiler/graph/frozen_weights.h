// Internal: the weights of a compiled net. They are blobs of a workspace, and do not change.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "doppio/runtime/net/blob_table.h"

namespace doppio::internal {

class FrozenWeights {
 public:
  explicit FrozenWeights(BlobTable& blobs) : blobs_(blobs) {}

  // Frees a weight that has been packed, so that it is not held twice. `unpack` must give it back
  // bit for bit, but for the sign of a pruned zero. Does nothing after StopReleasing.
  void Release(const std::string& name, std::function<Tensor()> unpack);

  // Call it once some net may read the weights as they are.
  void StopReleasing() { releasing_ = false; }

  // Brings back all that were released.
  void Restore();

  const std::map<std::string, TensorSpec>& released() const { return specs_; }

 private:
  BlobTable& blobs_;
  bool releasing_ = true;
  std::map<std::string, TensorSpec> specs_;
  std::map<std::string, std::function<Tensor()>> unpackers_;
};

}  // namespace doppio::internal
