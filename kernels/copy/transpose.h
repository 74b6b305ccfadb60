// Transposes matrices of float32.
#pragma once

#include <cstdint>

namespace doppio::ops {

// to[column][row] = from[row][column], on the calling thread.
using TransposeFunction = void (*)(const float* from, int64_t from_stride, int64_t rows,
                                   int64_t columns, float* to, int64_t to_stride);
TransposeFunction ChooseTranspose();

}  // namespace doppio::ops
