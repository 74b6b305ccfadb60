#include "doppio/runtime/tensor/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>

#include "doppio/base/log.h"
#include "doppio/base/plugin.h"
#include "doppio/base/safepoint.h"
#include "doppio/runtime/tensor/memory_limit.h"

namespace doppio::internal {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

std::atomic<uint64_t> allocations = 0;
std::atomic<size_t> chosen_limit = 0;

// A plugin has counts of its own, and what it allocates may be freed here. So one can fall below 0.
std::atomic<int64_t> bytes_in_use = 0;
std::atomic<int64_t> gpu_bytes_in_use = 0;

size_t AtLeastZero(int64_t bytes) { return std::max<int64_t>(bytes, 0); }

size_t MachineMemoryBytes() {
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

CudaAllocator& CudaMemory() {
  const LibraryCall call;
  static auto* const plugin = EnterPlugin<CudaAllocator>(
      FindPlugin("libdoppio_cuda.so", "DOPPIO_CUDA_PLUGIN"), "DoppioCudaBackend", "CUDA plugin");
  return *plugin;
}

// Linux grants more than it has and kills the process once the pages are touched, so waiting for
// malloc to fail would not do.
void RequireWithinMemoryCap(size_t bytes, size_t in_use) {
  static const size_t machine = MachineMemoryBytes();
  const size_t chosen = chosen_limit;
  const size_t cap = chosen != 0 ? chosen : machine;
  if (bytes <= cap && in_use <= cap - bytes) return;
  Fail("out of memory: {} are needed, but {} {}",
       SizeText(static_cast<double>(bytes) + static_cast<double>(in_use)),
       chosen != 0 ? "the limit is" : "the machine has", SizeText(static_cast<double>(cap)));
}

Memory::~Memory() {
  if (block_.data == nullptr) return;
  (device_.is_cuda() ? gpu_bytes_in_use : bytes_in_use) -= static_cast<int64_t>(capacity_);
  if (!device_.is_cuda()) {
    std::free(block_.data);
    return;
  }
  try {
    CudaMemory().Free(device_.index, block_);
  } catch (const Error& error) {
    Warn(error.what());
  }
}

void Memory::Grow(size_t bytes) {
  RequireAvailable(device_);
  if (!device_.is_cuda())
    RequireWithinMemoryCap(bytes, AtLeastZero(bytes_in_use - static_cast<int64_t>(capacity_)));
  Memory grown(device_);
  grown.block_ =
      device_.is_cuda() ? CudaMemory().Allocate(device_.index, bytes) : AllocateOnHost(bytes);
  grown.capacity_ = bytes;
  ++allocations;
  (device_.is_cuda() ? gpu_bytes_in_use : bytes_in_use) += static_cast<int64_t>(bytes);
  Swap(grown);
}

MemoryUse CurrentMemoryUse() {
  return {allocations, AtLeastZero(bytes_in_use), AtLeastZero(gpu_bytes_in_use)};
}

}  // namespace doppio::internal

size_t doppio::SetMemoryLimit(size_t bytes) { return internal::chosen_limit.exchange(bytes); }
