// The emulated GPUs' memory: one arena, protected from the host except while queued work runs.
// And the host's pinned memory, which both may touch.
#pragma once

#include <cstddef>
#include <cstdint>

namespace doppio::simt {

// The byte that fills fresh memory. Read as floats, it gives NaNs.
constexpr uint8_t kPoison = 0xff;

// Reserves an address range, or returns null if the arena is full. It is unusable until Commit.
void* Reserve(int device, size_t bytes);

// Makes the arena readable and writable while it lives. Commit and Release require one.
class OpenArena {
 public:
  OpenArena();
  OpenArena(const OpenArena&) = delete;
  OpenArena& operator=(const OpenArena&) = delete;
  ~OpenArena();
};

void Commit(void* data);

// Aborts if something has written past the end.
void Release(void* data);

bool InArena(const void* data);

// Aborts unless one allocation of `device` holds all of these bytes.
void RequireOnDevice(int device, const void* data, size_t bytes, const char* what);

// Returns null if there is too little memory.
void* AllocatePinned(size_t bytes);
void FreePinned(void* data);
bool IsPinned(const void* data);

// Aborts unless one pinned allocation holds all of these bytes.
void RequirePinned(const void* data, size_t bytes, const char* what);

// Allocations of both kinds are numbered in order.
uint64_t LastAllocation();

// While it lives, later allocations count as freed. So queued work cannot use one that happens to
// have got the address which it was given.
class OnlyAllocationsUpTo {
 public:
  explicit OnlyAllocationsUpTo(uint64_t last);
  OnlyAllocationsUpTo(const OnlyAllocationsUpTo&) = delete;
  OnlyAllocationsUpTo& operator=(const OnlyAllocationsUpTo&) = delete;
  ~OnlyAllocationsUpTo();

 private:
  uint64_t outer_;
};

// Aborts if a word of a kernel's argument points to pageable memory or to a freed allocation.
void RequireDevicePointers(int device, const void* argument, size_t bytes);

}  // namespace doppio::simt
