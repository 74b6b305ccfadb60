// Validates, compresses and decompresses, the last two in blocks that fit in the cache. Vectors are
// stored into a per-thread buffer with room for their overrun; then the exact bytes are copied out.
#include <atomic>
#include <thread>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/bitmask/bitmask.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/bitmask/bitmask_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/stream-inl.h"
#include "doppio/operators/bitmask/reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using internal::CeilDiv;

// Compiled for each SIMD target, because baseline x86 has no popcount.
HWY_INLINE int64_t SetBits(const uint8_t* bits, int64_t count) {
  int64_t total = 0;
#pragma GCC unroll 4
  for (; count >= 64; count -= 64, bits += 8) {
    uint64_t word = 0;
    std::memcpy(&word, bits, sizeof(word));
    total += std::popcount(word);
  }
  for (; count > 0; count -= 8, ++bits) {
    total += std::popcount(*bits & ((1U << std::min<int64_t>(count, 8)) - 1));
  }
  return total;
}

bool RowsAreValid(const BitmaskView& view, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const int64_t bits = SetBits(view.RowMask(row), view.layout.columns);
    if (!view.StartsInside(row) || view.row_offsets[row] + bits != view.RowEnd(row)) return false;
  }
  return true;
}

// Several whole rows, or a part of one row that starts at a multiple of kWordColumns.
struct Block {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t columns;
};

struct Blocks {
  int64_t count() const { return CeilDiv(layout.rows, block_rows) * per_row; }
  size_t buffer_bytes() const { return block_bytes + kWordColumns * sizeof(uint64_t); }

  Block operator[](int64_t index) const {
    const int64_t row = index / per_row * block_rows;
    const int64_t column = index % per_row * elements;
    return {row, std::min(row + block_rows, layout.rows), column,
            std::min(elements, layout.columns - column)};
  }

  BitmaskLayout layout;
  size_t block_bytes;
  int64_t elements = static_cast<int64_t>(block_bytes / SizeOf(layout.dtype));
  int64_t block_rows = std::max<int64_t>(elements / std::max<int64_t>(layout.columns, 1), 1);
  int64_t per_row = std::max<int64_t>(CeilDiv(layout.columns, elements), 1);
};

// Packs those of eight elements that have any `significant` bit set, and returns their mask byte.
// Testing bits keeps denormals even if the processor is set to flush them to zero.
template <class T>
HWY_INLINE uint8_t PackByte(const T* x, hn::Vec<CompressTag<T>> significant, uint32_t columns_mask,
                            T*& to) {
  using G = Compressor<CompressTag<T>>;
  const CompressTag<T> tag;
  uint32_t byte = 0;
#pragma GCC unroll 8
  for (int i = 0; i < 8; i += G::kSize) {
    const auto dense = LoadU(tag, x + i);
    const size_t zeros = MaskBits(tag, And(dense, significant) == Zero(tag));
    const size_t bits = ~zeros & G::kAllBits & columns_mask >> i;
    G::StorePacked(dense, bits, to);
    to += std::popcount(bits);
    byte |= bits << i;
  }
  return static_cast<uint8_t>(byte);
}

// Returns the number of values written to `buffer`. Row offsets are relative to the block.
template <class T>
HWY_NOINLINE int64_t PackBlock(const BitmaskLayout& layout, const Block block, const Buffers& io,
                               T* buffer) {
  const auto significant = Set(CompressTag<T>(), layout.SignificantBits<T>());
  const T* const end = io.in<T>(0) + layout.shape.elements();
  T* to = buffer;
  for (int64_t row = block.first_row; row < block.end_row; ++row) {
    if (block.first_column == 0) io.out<int64_t>(2)[row] = to - buffer;
    const T* x = io.in<T>(0) + row * layout.columns + block.first_column;
    uint8_t* mask = io.out<uint8_t>(1) + row * layout.row_bytes() + block.first_column / 8;
#pragma GCC unroll 2
    for (const T* stop = x + block.columns / 8 * 8; x < stop; x += 8) {
      hwy::Prefetch(x + kPrefetchBytes / sizeof(T));
      *mask++ = PackByte(x, significant, 0xff, to);
    }
    if (const int64_t rest = block.columns % 8; rest > 0) {
      std::array<T, 8> copy = {};
      if (end - x < 8) std::copy(x, end, copy.begin());
      *mask = PackByte(end - x < 8 ? copy.data() : x, significant, (1U << rest) - 1, to);
    }
  }
  return to - buffer;
}

// Reads X once. Threads take the blocks in order, and each waits for the previous block to learn
// where its values start. Returns the number of values; all are written only if `output` fits them.
template <class T>
int64_t Compress(const BitmaskLayout& layout, const Blocks& blocks, const Buffers& io,
                 std::span<std::byte> output) {
  std::atomic<int64_t> next_block = 0;
  std::atomic<int64_t> placed = 0;
  int64_t total = 0;  // The number of values in the blocks placed so far.
  ParallelForDynamic(blocks.count(), blocks.elements, [&](Share share) HWY_ATTR {
    auto* buffer = reinterpret_cast<T*>(io.scratch + share.worker * blocks.buffer_bytes());
    // The share only gives a count. Blocks are claimed in order, so a wait is for a running one.
    for (int64_t i = share.begin; i < share.end; ++i) {
      const int64_t index = next_block++;
      const Block block = blocks[index];
      const int64_t count = PackBlock(layout, block, io, buffer);
      while (placed.load(std::memory_order_acquire) != index) std::this_thread::yield();
      const int64_t first = std::exchange(total, total + count);
      placed.store(index + 1, std::memory_order_release);

      for (int64_t row = block.first_row; row < block.end_row && block.first_column == 0; ++row) {
        io.out<int64_t>(2)[row] += first;
      }
      if ((first + count) * sizeof(T) > output.size()) continue;
      StreamCopy(buffer, count, reinterpret_cast<T*>(output.data()) + first, output.size());
    }
    hwy::FlushStream();
  });
  return total;
}

Kernel CompressKernel(const BitmaskLayout& layout, const CpuDevice& cpu) {
  const Blocks blocks = {layout, 128 << 10};
  return ForElementSize(layout.dtype, [&]<class T>(T) {
    // Without enough memory from an earlier run, the first pass only counts, to allocate exactly.
    const auto run = [=](const Buffers& io) HWY_ATTR {
      const std::span<std::byte> output = io.late->Room(0);
      const int64_t count = Compress<T>(layout, blocks, io, output);
      auto* values = static_cast<std::byte*>(io.late->Resize(0, {count}));
      if (count * sizeof(T) > output.size())
        Compress<T>(layout, blocks, io, {values, count * sizeof(T)});
      std::copy(layout.shape.begin(), layout.shape.end(), io.out<int64_t>(3));
    };
    return Kernel{"blocks", run, cpu.threads * blocks.buffer_bytes()};
  });
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void ExpandBlocks(const BitmaskView& view, const Blocks& blocks,
                                           Share share, T* buffer, T* dense) {
  const BitmaskLayout& layout = view.layout;
  RowReader<T> reader;
  for (int64_t index = share.begin; index < share.end; ++index) {
    const Block block = blocks[index];
    T* to = buffer;
    for (int64_t row = block.first_row; row < block.end_row; ++row, to += block.columns) {
      if (block.first_column == 0 || index == share.begin) reader = {view, row, block.first_column};
      reader.Expand(block.columns, to);
    }
    StreamCopy(buffer, to - buffer, dense + block.first_row * layout.columns + block.first_column,
               layout.shape.elements() * sizeof(T));
  }
  hwy::FlushStream();
}

Kernel DecompressKernel(const BitmaskLayout& layout, const CpuDevice& cpu) {
  const Blocks blocks = {layout, 1 << 10};
  return ForElementSize(layout.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) HWY_ATTR {
      const BitmaskView view(layout, io, 0);
      view.Check();
      ParallelForDynamic(blocks.count(), blocks.elements, [&](Share share) HWY_ATTR {
        auto* buffer = reinterpret_cast<T*>(io.scratch + share.worker * blocks.buffer_bytes());
        ExpandBlocks(view, blocks, share, buffer, io.out<T>(0));
      });
    };
    return Kernel{"blocks", run, cpu.threads * blocks.buffer_bytes()};
  });
}

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {

HWY_EXPORT(CompressKernel);
HWY_EXPORT(DecompressKernel);
HWY_EXPORT(SetBits);
HWY_EXPORT(RowsAreValid);

int64_t CountBits(const uint8_t* bits, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(SetBits)(bits, count);
}

void BitmaskView::Check() const {
  std::atomic<bool> valid = true;
  ParallelForDynamic(layout.rows, 1 + layout.row_bytes() / 4, [&](Share share) {
    if (!HWY_DYNAMIC_DISPATCH(RowsAreValid)(*this, share.begin, share.end)) valid = false;
  });
  if (valid) return;

  int64_t bits = 0;
  for (int64_t row = 0; row < layout.rows; ++row) {
    layout.RequireOffset(row, row_offsets[row], bits);
    bits += CountBits(RowMask(row), layout.columns);
  }
  layout.RequireOffset(layout.rows, layout.values, bits);
}

Kernel BitmaskCompress::Cpu(const BitmaskLayout& layout, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(CompressKernel)(layout, cpu);
}

Kernel BitmaskDecompress::Cpu(const BitmaskLayout& layout, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(DecompressKernel)(layout, cpu);
}

}  // namespace doppio::ops
#endif
