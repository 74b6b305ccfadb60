// Internal: facts about the CPU that a profile was taken on.
#pragma once

#include <string>

namespace doppio::internal {

// The model's name, or "unknown CPU".
std::string CpuName();

// The instruction set that the kernels dispatch to: "AVX-512", "AVX2", "SSE4", "NEON", "portable".
std::string SimdName();

}  // namespace doppio::internal
