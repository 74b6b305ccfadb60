// Internal: copies to and from a GPU that do not wait for it. Those of host memory pass through a
// pinned buffer, since CUDA blocks on any other.
#pragma once

#include <vector>

#include "doppio/runtime/kernel/cuda_backend.h"
#include "doppio/runtime/tensor/view.h"

namespace doppio::internal {

class Staging {
 public:
  // The two have the same spec.
  struct Transfer {
    TensorView from;
    MutableTensorView to;
  };

  explicit Staging(Device gpu) : gpu_(gpu) {}

  // Whether a copy between these devices can be queued.
  bool Takes(Device from, Device to) const {
    return (from == gpu_ && (to == gpu_ || !to.is_cuda())) || (to == gpu_ && !from.is_cuda());
  }

  // The earlier transfers must be complete. Sources on the host are read before it returns.
  void Queue(Stream& stream, std::vector<Transfer> transfers);

  // After a wait for the stream: writes the targets that are on the host.
  void Finish() const;

 private:
  Device gpu_;
  std::vector<Transfer> transfers_;
  std::shared_ptr<std::byte> pinned_;
  size_t capacity_ = 0;
};

}  // namespace doppio::internal
