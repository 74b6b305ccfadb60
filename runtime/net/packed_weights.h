// Internal: what the kernels of one operator have packed of its constant inputs. Each layout is
// packed once, and then serves every shape and every thread that runs the operator. Thread-safe.
#pragma once

#include <map>
#include <mutex>

#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/memory.h"

namespace doppio::internal {

class PackedWeights {
 public:
  explicit PackedWeights(std::vector<bool> is_constant) : is_constant_(std::move(is_constant)) {}

  // Runs `packing` on `buffers`, unless its layout is here already. Returns null if it names no
  // layout, or if an input that it reads is not constant.
  std::byte* FindOrPack(const Kernel::Packing& packing, Buffers buffers);

 private:
  std::vector<bool> is_constant_;  // For each input.
  std::mutex mutex_;
  std::map<std::string, Memory> by_layout_;
};

}  // namespace doppio::internal
