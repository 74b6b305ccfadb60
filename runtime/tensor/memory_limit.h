// How much memory doppio may take.
#pragma once

#include <cstddef>

namespace doppio {

// For all tensors, scratch space and packed weights of the process together, on the CPU. What would
// pass it throws Error before it allocates. 0, the default, stands for the machine's memory or the
// container's. Returns the previous value. Thread-safe.
size_t SetMemoryLimit(size_t bytes);

}  // namespace doppio
