// Internal: the memory behind tensors, scratch space and packed weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "doppio/runtime/tensor/device.h"

namespace doppio::internal {

// A cache line, and the widest vector.
constexpr size_t kAlignment = 64;

constexpr size_t AlignUp(size_t bytes, size_t alignment = kAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

struct Allocation {
  std::byte* data = nullptr;
  // The application's cudaStream_t, if it was made there, and so has to be freed there.
  void* stream = nullptr;
};

// The part of the CUDA plugin that tensors need. Thread-safe.
class CudaAllocator {
 public:
  // At least 1. Throws the reason if there is no GPU.
  virtual int DeviceCount() = 0;
  virtual Allocation Allocate(int device, size_t bytes) = 0;
  virtual void Free(int device, Allocation allocation) = 0;
  virtual void Zero(int device, void* data, size_t bytes) = 0;
  // At least one side is a GPU. The host's side is free to use once it returns.
  virtual void Copy(Device source, const void* from, Device target, void* to, size_t bytes) = 0;

 protected:
  ~CudaAllocator() = default;
};

// Loads the plugin the first time. Throws the reason if it cannot be loaded.
CudaAllocator& CudaMemory();

// An aligned block on one device that only ever grows.
class Memory {
 public:
  Memory() = default;
  explicit Memory(Device device) : device_(device) {}
  Memory(Memory&& other) noexcept { Swap(other); }
  Memory& operator=(Memory&& other) noexcept {
    Memory(std::move(other)).Swap(*this);
    return *this;
  }
  ~Memory();

  // Growing drops the content. If it fails, which throws Error, nothing has changed.
  void Reserve(size_t bytes) {
    if (bytes > capacity_) Grow(bytes);
  }

  std::byte* data() const { return block_.data; }
  size_t capacity() const { return capacity_; }
  Device device() const { return device_; }

 private:
  void Grow(size_t bytes);
  void Swap(Memory& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(capacity_, other.capacity_);
    std::swap(device_, other.device_);
  }

  Allocation block_;
  size_t capacity_ = 0;
  Device device_;
};

// Over all the Memory of the process.
struct MemoryUse {
  uint64_t allocations;
  size_t bytes;
  size_t gpu_bytes;
};
MemoryUse CurrentMemoryUse();

// Throws unless `bytes` fit, beside `in_use`, into the machine's memory or the container's.
void RequireWithinMemoryCap(size_t bytes, size_t in_use = 0);

}  // namespace doppio::internal
