// The emulated GPUs and their contexts, and the state that all calls share.
#pragma once

#include <mutex>

#include "doppio/tests/simt/counters.h"

namespace doppio::simt {

constexpr int kDevices = 2;

// The global lock, which every emulated call holds.
std::unique_lock<std::recursive_mutex> Lock();

// The calling thread's current device. A thread that has none gets GPU 0, which gets a context.
int CurrentDevice();

// Takes the lock for a call that needs a context, as nearly all do.
std::unique_lock<std::recursive_mutex> LockWithContext();

// Requires the lock.
Counters& Counted();

}  // namespace doppio::simt
