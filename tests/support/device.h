// The device that the operators' tests run on.
#pragma once

#include <string>

#include "doppio/runtime/tensor/device.h"

namespace doppio::test {

// The CPU, unless the program was given --device=cuda. Op and Net put their operators there.
Device TestDevice();

inline bool OnGpu() { return TestDevice().is_cuda(); }

// A test fails at its end if an operator that has a CUDA kernel fell back to the CPU, where it
// would pass untested. These two check the runs since the last such check:

// On a GPU, operators of this type fell back, and no others that have a CUDA kernel.
void ExpectFallback(const std::string& type);
// None fell back, not even one that has no CUDA kernel.
void ExpectNoFallback();

}  // namespace doppio::test
