#include "doppio/operators/cuda/kernel.cuh"
#include "doppio/operators/movement/concat_kernels.h"

namespace doppio::ops::cuda {
namespace {

struct Strips {
  Strip strips[kMostStrips];
  Divider words_in_a_row[kMostStrips];
};

template <class Word>
__global__ void __launch_bounds__(kBlockSize)
    StripKernel(int64_t rows, const __grid_constant__ Strips all) {
  const Strip& strip = all.strips[blockIdx.y];
  const Divider& width = all.words_in_a_row[blockIdx.y];
  ForGridPositions(rows * width.divisor(), [&](int64_t i) {
    const auto [row, word] = width.Divide(i);
    reinterpret_cast<Word*>(strip.to + row * strip.to_pitch)[word] =
        reinterpret_cast<const Word*>(strip.from + row * strip.from_pitch)[word];
  });
}

template <class Word>
void CopyInWords(const Queue& queue, int64_t rows, const Strip* strips, int count) {
  Strips all = {};
  int64_t most_words = 0;
  for (int i = 0; i < count; ++i) {
    const int64_t words = strips[i].width / static_cast<int64_t>(sizeof(Word));
    all.strips[i] = strips[i];
    all.words_in_a_row[i] = Divider(words);
    most_words = std::max(most_words, rows * words);
  }
  Launch(queue, {.blocks = CeilDiv(most_words, kBlockSize), .height = count}, StripKernel<Word>,
         rows, all);
}

}  // namespace

void CopyStrips(const Queue& queue, int64_t rows, const Strip* strips, int count) {
  uint64_t low_bits = 0;
  for (int i = 0; i < count; ++i) {
    const Strip& strip = strips[i];
    low_bits |= reinterpret_cast<uintptr_t>(strip.from) | reinterpret_cast<uintptr_t>(strip.to);
    low_bits |= strip.width | strip.from_pitch | strip.to_pitch;
  }
  if (low_bits % sizeof(int4) == 0) return CopyInWords<int4>(queue, rows, strips, count);
  if (low_bits % sizeof(uint64_t) == 0) return CopyInWords<uint64_t>(queue, rows, strips, count);
  if (low_bits % sizeof(uint32_t) == 0) return CopyInWords<uint32_t>(queue, rows, strips, count);
  CopyInWords<uint8_t>(queue, rows, strips, count);
}

}  // namespace doppio::ops::cuda
