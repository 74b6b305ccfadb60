// doppio.GpuArray: a result on a GPU, which any library that speaks DLPack can take.
#pragma once

#include "doppio/python/native/arrays.h"

namespace doppio::python {

// A GpuArray that belongs to `stream`, or for a tensor on the CPU a NumPy array.
nb::object ToArray(Tensor tensor, const CallersStream& stream);

}  // namespace doppio::python
