#include "doppio/tests/simt/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "doppio/tests/simt/abort.h"

namespace doppio::simt {
namespace {

constexpr size_t kArenaBytes = size_t{2} << 30;
constexpr size_t kAlignment = 256;
constexpr size_t kGuardBytes = 256;

struct Allocation {
  size_t bytes;
  uint64_t number;
  int device;
  bool committed;
};

const size_t kPageBytes = sysconf(_SC_PAGESIZE);
auto* const kArena = static_cast<uint8_t*>(
    mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
using Allocations = std::map<size_t, Allocation>;
Allocations& allocations = *new Allocations;  // By offset.
Allocations& pinned = *new Allocations;       // By address.
int open_count = 0;
uint64_t last_allocation = 0;
uint64_t last_usable_allocation = UINT64_MAX;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
size_t OffsetOf(const void* data) { return static_cast<const uint8_t*>(data) - kArena; }

bool IsMapped(uintptr_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address / kPageBytes * kPageBytes), 1, &resident) == 0;
}

// The allocation that holds all of these bytes, or null.
const Allocation* Holder(const Allocations& among, size_t start, size_t bytes) {
  auto found = among.upper_bound(start);
  if (found == among.begin()) return nullptr;
  const auto& [first, allocation] = *--found;
  const bool holds = bytes <= allocation.bytes && start - first <= allocation.bytes - bytes;
  return allocation.committed && holds ? &allocation : nullptr;
}

const Allocation& RequireHolder(const Allocations& among, size_t start, size_t bytes,
                                const char* what) {
  const Allocation* holder = Holder(among, start, bytes);
  if (holder == nullptr) Abort("%s is not within an allocation", what);
  if (holder->number > last_usable_allocation)
    Abort("%s was freed, and its address now belongs to another allocation", what);
  return *holder;
}

}  // namespace

void* Reserve(int device, size_t bytes) {
  if (bytes > kArenaBytes) return nullptr;
  size_t offset = kGuardBytes;
  for (const auto& [start, allocation] : allocations) {
    if (offset + bytes + kGuardBytes <= start) break;
    offset = RoundUp(start + allocation.bytes + kGuardBytes, kAlignment);
  }
  if (offset + bytes + kGuardBytes > kArenaBytes) return nullptr;
  allocations[offset] = {bytes, ++last_allocation, device, false};
  return kArena + offset;
}

OpenArena::OpenArena() {
  if (open_count++ == 0) mprotect(kArena, kArenaBytes, PROT_READ | PROT_WRITE);
}

OpenArena::~OpenArena() {
  if (--open_count == 0) mprotect(kArena, kArenaBytes, PROT_NONE);
}

void Commit(void* data) {
  Allocation& allocation = allocations.at(OffsetOf(data));
  allocation.committed = true;
  ASAN_UNPOISON_MEMORY_REGION(data, allocation.bytes + kGuardBytes);
  std::memset(data, kPoison, allocation.bytes + kGuardBytes);
  ASAN_POISON_MEMORY_REGION(static_cast<uint8_t*>(data) + allocation.bytes, kGuardBytes);
  ASAN_POISON_MEMORY_REGION(static_cast<uint8_t*>(data) - kGuardBytes, kGuardBytes);
}

void Release(void* data) {
  const auto found = InArena(data) ? allocations.find(OffsetOf(data)) : allocations.end();
  if (found == allocations.end() || !found->second.committed)
    Abort("freed %p, which is not a live allocation", data);
  const size_t start = found->first;
  const size_t bytes = found->second.bytes;
  allocations.erase(found);

  const uint8_t* guard = kArena + start + bytes;
  ASAN_UNPOISON_MEMORY_REGION(guard, kGuardBytes);
  if (std::count(guard, guard + kGuardBytes, kPoison) != kGuardBytes) {
    Abort("overrun of an allocation of %zu bytes", bytes);
  }
  ASAN_POISON_MEMORY_REGION(data, bytes + kGuardBytes);

  // mprotect takes time for every resident page, so large freed ranges go back to the system.
  const size_t first_page = RoundUp(start, kPageBytes);
  if (start + bytes >= first_page + 16 * kPageBytes) {
    madvise(kArena + first_page, (start + bytes - first_page) / kPageBytes * kPageBytes,
            MADV_DONTNEED);
  }
}

bool InArena(const void* data) {
  return reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(kArena) < kArenaBytes;
}

void RequireOnDevice(int device, const void* data, size_t bytes, const char* what) {
  if (!InArena(data)) Abort("%s is in host memory, but must be on the GPU", what);
  const int actual = RequireHolder(allocations, OffsetOf(data), bytes, what).device;
  if (actual != device) Abort("%s is on GPU %d, but must be on GPU %d", what, actual, device);
}

void* AllocatePinned(size_t bytes) {
  void* data = nullptr;
  if (bytes > kArenaBytes || posix_memalign(&data, kAlignment, bytes) != 0) return nullptr;
  std::memset(data, kPoison, bytes);
  pinned[reinterpret_cast<uintptr_t>(data)] = {bytes, ++last_allocation, 0, true};
  return data;
}

void FreePinned(void* data) {
  if (pinned.erase(reinterpret_cast<uintptr_t>(data)) == 0)
    Abort("freed %p, which is not a live pinned allocation", data);
  std::free(data);
}

bool IsPinned(const void* data) {
  return Holder(pinned, reinterpret_cast<uintptr_t>(data), 1) != nullptr;
}

void RequirePinned(const void* data, size_t bytes, const char* what) {
  RequireHolder(pinned, reinterpret_cast<uintptr_t>(data), bytes, what);
}

uint64_t LastAllocation() { return last_allocation; }

OnlyAllocationsUpTo::OnlyAllocationsUpTo(uint64_t last)
    : outer_(std::exchange(last_usable_allocation, last)) {}
OnlyAllocationsUpTo::~OnlyAllocationsUpTo() { last_usable_allocation = outer_; }

void RequireDevicePointers(int device, const void* argument, size_t bytes) {
  // A smaller word is more likely a pair of 32-bit sizes, and ASan maps most of that range.
  constexpr uintptr_t kMinAddress = uintptr_t{1} << 46;
  for (size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(&word, static_cast<const uint8_t*>(argument) + at, sizeof(word));
    const auto address = reinterpret_cast<uintptr_t>(word);
    if (IsPinned(word)) {
      RequirePinned(word, 0, "a kernel's argument");
    } else if (address >= kMinAddress && IsMapped(address)) {
      RequireOnDevice(device, word, 0, "a kernel's argument");
    }
  }
}

}  // namespace doppio::simt
