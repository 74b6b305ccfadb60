// The emulated GPUs' memory: one arena, which the host cannot touch but while queued work runs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace doppio::simt {

// What fresh memory holds: a NaN to any kernel that reads it.
constexpr uint8_t kDirt = 0xff;

// Takes an address, or returns null if the device is full. It cannot be used until Commit.
void* Reserve(int device, size_t bytes);

// While it lives, the arena can be read and written. The calls that follow need that.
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

// Aborts if a word of a kernel's argument points to the host's memory or to a freed allocation.
void RequireNoStrayPointer(int device, const void* argument, size_t bytes);

}  // namespace doppio::simt
