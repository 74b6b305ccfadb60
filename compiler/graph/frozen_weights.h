// Internal: the weights of a compiled net. They are blobs of a workspace, and do not change.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_set>

#include "doppio/compiler/graph/constant_pool.h"
#include "doppio/runtime/net/blob_table.h"

namespace doppio::internal {

class FrozenWeights {
 public:
  explicit FrozenWeights(BlobTable& blobs,
                         std::shared_ptr<ConstantPool> constants = std::make_shared<ConstantPool>())
      : blobs_(blobs), constants_(std::move(constants)) {}

  // What the passes have made of the weights.
  const std::shared_ptr<ConstantPool>& constants() const { return constants_; }

  // Frees a weight that has been packed, so that it is not held twice. `unpack` must give it back
  // bit for bit, but for the sign of a pruned zero and for a rounding that the caller asked for.
  // Does nothing for a weight that is kept.
  void Release(const std::string& name, std::function<Tensor()> unpack);

  // Lets a pass that packs weights anew change those `unpack`s that have this type.
  template <class Unpacker, class Change>
  void ForEachUnpacker(const Change& change) {
    for (auto& [name, unpack] : unpackers_) {
      if (Unpacker* unpacker = unpack.template target<Unpacker>()) change(*unpacker);
    }
  }

  // Keeps those of `names` that are not released by now, since some net reads them as they are.
  void Keep(const std::vector<std::string>& names);
  // Keeps them all.
  void StopReleasing() { releasing_ = false; }

  // Brings back all that were released, for another compilation.
  void Restore();
  // Frees them again, unless they have been kept since.
  void ReleaseRestored();

  const std::map<std::string, TensorSpec>& released() const { return specs_; }

 private:
  BlobTable& blobs_;
  std::shared_ptr<ConstantPool> constants_;
  bool releasing_ = true;
  std::unordered_set<std::string> kept_;
  std::map<std::string, TensorSpec> specs_;
  std::map<std::string, std::function<Tensor()>> unpackers_;  // Of the restored ones too.
};

}  // namespace doppio::internal
