// Making random operators repeat.
#pragma once

#include <cstdint>
#include <optional>

namespace doppio {

// From now on, what random operators draw follows from `seed` and from the order of the runs: in
// workspaces, in nets that exist already, and in Predictors. A forked child goes on with the same
// sequence. Without a seed, which is how a process starts, every run draws fresh numbers.
//
// A `random_seed` in a device_option comes first, and so does Workspace::SetSeed. Thread-safe.
void SetSeed(std::optional<uint64_t> seed);

namespace internal {
// The next of that sequence, or else a fresh one.
uint64_t NextProcessSeed();
}  // namespace internal

}  // namespace doppio
