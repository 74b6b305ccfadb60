// Products on Intel's AMX, whose eight *tile* registers each hold up to 16 rows of 64 bytes.
//
// One instruction multiplies a tile of A by a tile of B, and adds that to a tile of sums. A *word*
// is 4 bytes of neighbours along the depth: four integers, or two bfloat16. A packed panel of B is
// [words, kPanelWidth] words, so 16 of its rows are a tile as they lie.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__x86_64__) && defined(__linux__)
#define DOPPIO_AMX

namespace doppio::ops {

// Whether the processor has AMX and Linux lets this process use it. The first call asks Linux,
// which from then on refuses signal stacks that are too small for the tiles.
bool CanUseAmx();
// CanUseAmx(), and a trial product of integers is right. Bochs 3.0 takes B for unsigned.
bool CanUseAmxForIntegers();

// sums = A * B. No size may be 0. Strides count bytes.
struct AmxBlock {
  const std::byte* a;
  int64_t a_stride;
  int64_t rows;
  int64_t words;
  const std::byte* b;
  int64_t panel_stride;
  int64_t panels;
  void* sums;
  int64_t sums_stride;
};

// These require CanUseAmx(). Each configures the tiles and releases them, so it needs no state in
// its thread, and the host may use tiles of its own in between.

// uint8 by int8. The sums are int32, and wrap around.
void MultiplyIntegersOnAmx(const AmxBlock& block);
// The sums are float32, and denormals count as 0. Zeros must follow each row of A, up to a multiple
// of 64 bytes.
void MultiplyBFloat16OnAmx(const AmxBlock& block);

}  // namespace doppio::ops

#endif
