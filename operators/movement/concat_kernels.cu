#include "doppio/kernels/cuda/kernel.cuh"
#include "doppio/operators/movement/concat_kernels.h"

namespace doppio::ops::cuda {
namespace {

struct BlockCopies {
  BlockCopy copies[kMaxBlockCopies];
  Divider words_in_a_row[kMaxBlockCopies];
};

template <class Word>
__global__ void __launch_bounds__(kBlockSize)
    BlockCopyKernel(int64_t rows, const __grid_constant__ BlockCopies all) {
  const BlockCopy& copy = all.copies[blockIdx.y];
  const Divider& width = all.words_in_a_row[blockIdx.y];
  GridStrideLoop(rows * width.divisor(), [&](int64_t i) {
    const auto [row, word] = width.Divide(i);
    reinterpret_cast<Word*>(copy.to + row * copy.to_pitch)[word] =
        reinterpret_cast<const Word*>(copy.from + row * copy.from_pitch)[word];
  });
}

template <class Word>
void CopyInWords(const Queue& queue, int64_t rows, const BlockCopy* copies, int count) {
  BlockCopies all = {};
  int64_t most_words = 0;
  for (int i = 0; i < count; ++i) {
    const int64_t words = copies[i].width / static_cast<int64_t>(sizeof(Word));
    all.copies[i] = copies[i];
    all.words_in_a_row[i] = Divider(words);
    most_words = std::max(most_words, rows * words);
  }
  Launch(queue, {.blocks = CeilDiv(most_words, kBlockSize), .height = count}, BlockCopyKernel<Word>,
         rows, all);
}

}  // namespace

void CopyBlocks(const Queue& queue, int64_t rows, const BlockCopy* copies, int count) {
  uint64_t low_bits = 0;
  for (int i = 0; i < count; ++i) {
    const BlockCopy& copy = copies[i];
    low_bits |= reinterpret_cast<uintptr_t>(copy.from) | reinterpret_cast<uintptr_t>(copy.to);
    low_bits |= copy.width | copy.from_pitch | copy.to_pitch;
  }
  if (low_bits % sizeof(int4) == 0) return CopyInWords<int4>(queue, rows, copies, count);
  if (low_bits % sizeof(uint64_t) == 0) return CopyInWords<uint64_t>(queue, rows, copies, count);
  if (low_bits % sizeof(uint32_t) == 0) return CopyInWords<uint32_t>(queue, rows, copies, count);
  CopyInWords<uint8_t>(queue, rows, copies, count);
}

}  // namespace doppio::ops::cuda
