#include "doppio/runtime/tensor/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>

#include "doppio/base/error.h"

namespace doppio::internal {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::atomic<uint64_t> allocations = 0;
std::atomic<size_t> bytes_in_use = 0;

size_t MemoryCap() {
  size_t cap = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(path) >> limit) cap = std::min(cap, limit);
  }
  return cap;
}

double Gibibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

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
  if (data_ == nullptr) return;
  bytes_in_use -= capacity_;
  std::free(data_);
}

void Memory::Grow(size_t bytes) {
  RequireAvailable(device_);
  RequireWithinMemoryCap(bytes, bytes_in_use - capacity_);
  // Huge pages spare a streaming kernel its TLB misses.
  const bool huge = bytes >= kHugePage;
  void* block = nullptr;
  Require(posix_memalign(&block, huge ? kHugePage : kAlignment, bytes) == 0,
          "out of memory: cannot allocate {} bytes", bytes);
  if (huge) madvise(block, bytes, MADV_HUGEPAGE);
  ++allocations;
  bytes_in_use += bytes;

  Memory grown(device_);
  grown.data_ = static_cast<std::byte*>(block);
  grown.capacity_ = bytes;
  Swap(grown);
}

MemoryUse CurrentMemoryUse() { return {allocations, bytes_in_use}; }

}  // namespace doppio::internal
