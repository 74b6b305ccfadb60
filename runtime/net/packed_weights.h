// Internal: the constant inputs of one operator, as its kernels read them: packed, or copied to a
// GPU. Each is made once, and then serves every shape and every thread that runs the operator.
// Thread-safe.
#pragma once

#include <map>
#include <mutex>

#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/net/resident_weights.h"

namespace doppio::internal {

class PackedWeights {
 public:
  PackedWeights(std::vector<bool> is_constant, std::shared_ptr<ResidentWeights> resident)
      : is_constant_(std::move(is_constant)), resident_(std::move(resident)) {}

  bool IsConstant(int input) const { return is_constant_[input]; }

  // Where the constant `input`, whose value this is, lies on the GPU.
  const void* OnGpu(int input, const Tensor& value, Device gpu, Streams& streams);

  // Runs `packing` on `buffers`, unless its layout is here already. Returns null if it names no
  // layout, or if an input that it reads is not constant.
  std::byte* FindOrPack(const Kernel::Packing& packing, Buffers buffers, Device device,
                        Streams& streams);

 private:
  std::vector<bool> is_constant_;  // For each input.
  std::shared_ptr<ResidentWeights> resident_;
  std::mutex mutex_;
  std::map<int, std::shared_ptr<const Tensor>> on_gpu_;  // By input.
  std::map<std::pair<Device, std::string>, Memory> by_layout_;
};

}  // namespace doppio::internal
