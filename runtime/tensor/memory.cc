#include "doppio/runtime/tensor/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>

#include "doppio/base/log.h"
#include "doppio/runtime/gpu/backend.h"
#include "doppio/runtime/tensor/memory_limit.h"

namespace doppio::internal {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::atomic<uint64_t> allocations = 0;
std::atomic<size_t> chosen_limit = 0;

// A plugin has counts of its own, and what it allocates may be freed here. So one can fall below 0.
class ByteCount {
 public:
  void operator+=(size_t bytes) { bytes_ += static_cast<int64_t>(bytes); }
  void operator-=(size_t bytes) { bytes_ -= static_cast<int64_t>(bytes); }
  size_t Without(size_t bytes) const {
    return std::max<int64_t>(bytes_ - static_cast<int64_t>(bytes), 0);
  }

 private:
  std::atomic<int64_t> bytes_ = 0;
};
ByteCount bytes_in_use;
ByteCount gpu_bytes_in_use;

size_t MachinesMemory() {
  size_t cap = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(path) >> limit) cap = std::min(cap, limit);
  }
  return cap;
}

std::string SizeText(double bytes) {
  return bytes < (1 << 30) ? fmt::format("{:.1f} MiB", bytes / (1 << 20))
                           : fmt::format("{:.2f} GiB", bytes / (1 << 30));
}

Allocation AllocateOnHost(size_t bytes) {
  // Huge pages spare a streaming kernel its TLB misses.
  const bool huge = bytes >= kHugePage;
  void* block = nullptr;
  Require(posix_memalign(&block, huge ? kHugePage : kAlignment, bytes) == 0,
          "out of memory: cannot allocate {} bytes", bytes);
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(block)};
}

}  // namespace

// Linux grants more than it has and kills the process once the pages are touched, so waiting for
// malloc to fail would not do.
void RequireWithinMemoryCap(size_t bytes, size_t in_use) {
  static const size_t machine = MachinesMemory();
  const size_t chosen = chosen_limit;
  const size_t cap = chosen != 0 ? chosen : machine;
  if (bytes <= cap && in_use <= cap - bytes) return;
  Fail("out of memory: {} are needed, but {} {}",
       SizeText(static_cast<double>(bytes) + static_cast<double>(in_use)),
       chosen != 0 ? "the limit is" : "the machine has", SizeText(static_cast<double>(cap)));
}

Memory::~Memory() {
  if (block_.data == nullptr) return;
  (device_.is_cuda() ? gpu_bytes_in_use : bytes_in_use) -= capacity_;
  if (!device_.is_cuda()) {
    std::free(block_.data);
    return;
  }
  try {
    Cuda().Free(device_.index, block_);
  } catch (const Error& error) {
    Warn(error.what());
  }
}

void Memory::Grow(size_t bytes) {
  RequireAvailable(device_);
  if (!device_.is_cuda()) RequireWithinMemoryCap(bytes, bytes_in_use.Without(capacity_));
  Memory grown(device_);
  grown.block_ = device_.is_cuda() ? Cuda().Allocate(device_.index, bytes) : AllocateOnHost(bytes);
  grown.capacity_ = bytes;
  ++allocations;
  (device_.is_cuda() ? gpu_bytes_in_use : bytes_in_use) += bytes;
  Swap(grown);
}

MemoryUse CurrentMemoryUse() {
  return {allocations, bytes_in_use.Without(0), gpu_bytes_in_use.Without(0)};
}

}  // namespace doppio::internal

size_t doppio::SetMemoryLimit(size_t bytes) { return internal::chosen_limit.exchange(bytes); }
