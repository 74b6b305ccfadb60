#include "doppio/runtime/tensor/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>

#include "doppio/base/log.h"
#include "doppio/runtime/gpu/backend.h"

namespace doppio::internal {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::atomic<uint64_t> allocations = 0;
std::atomic<size_t> bytes_in_use = 0;
std::atomic<size_t> gpu_bytes_in_use = 0;

size_t MemoryCap() {
  size_t cap = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(path) >> limit) cap = std::min(cap, limit);
  }
  return cap;
}

double Gibibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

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
  static const size_t cap = MemoryCap();
  Require(bytes <= cap && in_use <= cap - bytes,
          "out of memory: {:.2f} GiB are needed, but the machine has {:.2f} GiB",
          Gibibytes(bytes) + Gibibytes(in_use), Gibibytes(cap));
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
  if (!device_.is_cuda()) RequireWithinMemoryCap(bytes, bytes_in_use - capacity_);
  Memory grown(device_);
  grown.block_ = device_.is_cuda() ? Cuda().Allocate(device_.index, bytes) : AllocateOnHost(bytes);
  grown.capacity_ = bytes;
  ++allocations;
  (device_.is_cuda() ? gpu_bytes_in_use : bytes_in_use) += bytes;
  Swap(grown);
}

MemoryUse CurrentMemoryUse() { return {allocations, bytes_in_use, gpu_bytes_in_use}; }

}  // namespace doppio::internal
