// The device that the operators' tests run on.
#pragma once

#include "doppio/runtime/tensor/device.h"

namespace doppio::test {

// The CPU, unless the program was given --device=cuda. Op and Net put their operators there.
Device TestDevice();

inline bool OnGpu() { return TestDevice().is_cuda(); }

}  // namespace doppio::test
