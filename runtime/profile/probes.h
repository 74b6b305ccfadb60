// Internal: the fixed work whose time says how fast the machine is at the moment.
//
// Stored profiles hold the times of these loops. So they share no code with the kernels or the
// roofline, which must be free to get faster. Raise kProbesVersion with any change to them.
#pragma once

#include <cstddef>

namespace doppio::internal {

constexpr int kProbesVersion = 1;

// The least that `data` must hold in the functions below. It is aligned and holds only ones.
constexpr size_t kProbeBytes = 32 << 10;

// Integer arithmetic and loads that wait for each other, as in the code around kernels.
void RunScalarProbe(float* data);

// The inner loop of a matrix product. Returns its FLOPs.
double RunArithmeticProbe(float* data);

// Reads two thirds of `bytes`, a multiple of 3 KiB, and writes the rest, as an Add does.
void RunMemoryProbe(float* data, size_t bytes);

}  // namespace doppio::internal
