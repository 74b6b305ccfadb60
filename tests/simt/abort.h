// Aborts a program that would misbehave on a GPU.
#pragma once

#include <cstdint>

namespace doppio::simt {

// The seed of the order in which threads run: DOPPIO_SIMT_SEED, or else 1.
uint64_t Seed();

// Prints the reason and the seed.
[[noreturn, gnu::format(printf, 1, 2)]] void Abort(const char* format, ...);

}  // namespace doppio::simt
