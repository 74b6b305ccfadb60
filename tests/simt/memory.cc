#include "doppio/tests/simt/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "doppio/tests/simt/abort.h"

namespace doppio::simt {
namespace {

constexpr size_t kArenaBytes = size_t{2} << 30;
constexpr size_t kAlignment = 256;
constexpr size_t kGuardBytes = 256;

struct Allocation {
  size_t bytes;
  int device;
  bool committed;
};

const size_t kPageBytes = sysconf(_SC_PAGESIZE);
auto* const kArena = static_cast<uint8_t*>(
    mmap(nullptr, kArenaBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
std::map<size_t, Allocation>& allocations = *new std::map<size_t, Allocation>;  // By offset.
int open_count = 0;

size_t RoundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
size_t OffsetOf(const void* data) { return static_cast<const uint8_t*>(data) - kArena; }

bool IsMapped(uintptr_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address / kPageBytes * kPageBytes), 1, &resident) == 0;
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
  allocations[offset] = {bytes, device, false};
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
  auto found = allocations.upper_bound(OffsetOf(data));
  if (found == allocations.begin() || !(--found)->second.committed ||
      OffsetOf(data) + bytes > found->first + found->second.bytes) {
    Abort("%s is not within an allocation", what);
  }
  if (found->second.device != device)
    Abort("%s is on GPU %d, but must be on GPU %d", what, found->second.device, device);
}

void RequireDevicePointers(int device, const void* argument, size_t bytes) {
  // A smaller word is more likely a pair of 32-bit sizes, and ASan maps most of that range.
  constexpr uintptr_t kMinAddress = uintptr_t{1} << 46;
  for (size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
    const void* word = nullptr;
    std::memcpy(&word, static_cast<const uint8_t*>(argument) + at, sizeof(word));
    const auto address = reinterpret_cast<uintptr_t>(word);
    if (address >= kMinAddress && IsMapped(address)) {
      RequireOnDevice(device, word, 0, "a kernel's argument");
    }
  }
}

}  // namespace doppio::simt
