// Internal: facts about the CPU and the program that a profile was taken on.
#pragma once

#include <string>

namespace doppio::internal {

// The model's name, or "unknown CPU".
std::string CpuName();

// The instruction set that the kernels dispatch to: "AVX-512", "AVX2", "SSE4", "NEON", "portable".
std::string SimdName();

// "doppio 0.1.0, g++ 12.2.0", and a warning if it was built to be slow.
std::string BuildName();

// The most memory that the process has had resident, in bytes.
size_t PeakResidentBytes();

}  // namespace doppio::internal
