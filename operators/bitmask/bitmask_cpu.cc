// Both directions work on blocks that stay in the cache. Whole vectors are stored into a thread's
// own buffer, where running over does no harm, and the exact bytes are copied on from there.
#include <atomic>
#include <thread>

#include "doppio/operators/bitmask/bitmask.h"
#include "doppio/operators/common/bytes.h"
#include "doppio/runtime/cpu/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/operators/bitmask/bitmask_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/operators/bitmask/reader-inl.h"
#include "doppio/operators/simd/stream-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

using internal::CeilDiv;

// Several whole rows, or a part of one that starts at a whole word.
struct Block {
  int64_t first_row;
  int64_t end_row;
  int64_t first_column;
  int64_t columns;
};

class Blocks {
 public:
  Blocks(const BitmaskLayout& layout, size_t bytes)
      : rows_(layout.rows),
        columns_(layout.columns),
        elements_(static_cast<int64_t>(bytes / SizeOf(layout.dtype))),
        block_rows_(std::max<int64_t>(elements_ / std::max<int64_t>(columns_, 1), 1)),
        per_row_(std::max<int64_t>(CeilDiv(columns_, elements_), 1)),
        buffer_bytes_(bytes + kWordColumns * sizeof(uint64_t)) {}

  int64_t count() const { return CeilDiv(rows_, block_rows_) * per_row_; }
  int64_t elements() const { return elements_; }
  size_t buffer_bytes() const { return buffer_bytes_; }

  Block operator[](int64_t index) const {
    const int64_t row = index / per_row_ * block_rows_;
    const int64_t column = index % per_row_ * elements_;
    return {row, std::min(row + block_rows_, rows_), column,
            std::min(elements_, columns_ - column)};
  }

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t elements_;
  int64_t block_rows_;
  int64_t per_row_;
  size_t buffer_bytes_;
};

// Packs eight elements, of which those with any of the `significant` bits are kept. Testing bits
// keeps denormals whatever mode the processor is in.
template <class T>
HWY_INLINE uint8_t PackByte(const T* x, hn::Vec<GroupTag<T>> significant, uint32_t columns_mask,
                            T*& to) {
  using G = Group<GroupTag<T>>;
  const GroupTag<T> tag;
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

// Returns how many values it has put into `buffer`. The offsets that it writes count from there.
template <class T>
HWY_NOINLINE int64_t PackBlock(const BitmaskLayout& layout, const Block block, const Buffers& io,
                               T* buffer) {
  const auto significant = Set(GroupTag<T>(), layout.SignificantBits<T>());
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

// Reads X once. Threads take the blocks in order, and each learns where its values go from the
// block before. Returns the number of values, which are only all written if they fit into `room`.
template <class T>
int64_t Compress(const BitmaskLayout& layout, const Blocks& blocks, const Buffers& io,
                 std::span<std::byte> room) {
  std::atomic<int64_t> taken = 0;
  std::atomic<int64_t> placed = 0;
  int64_t total = 0;  // Of the blocks that have been placed.
  ParallelForDynamic(blocks.count(), blocks.elements(), [&](Share share) HWY_ATTR {
    auto* buffer = reinterpret_cast<T*>(io.scratch + share.worker * blocks.buffer_bytes());
    // A share only says how many blocks to take. So each waits for one that has been begun.
    for (int64_t turn = share.begin; turn < share.end; ++turn) {
      const int64_t index = taken++;
      const Block block = blocks[index];
      const int64_t count = PackBlock(layout, block, io, buffer);
      while (placed.load(std::memory_order_acquire) != index) std::this_thread::yield();
      const int64_t first = std::exchange(total, total + count);
      placed.store(index + 1, std::memory_order_release);

      for (int64_t row = block.first_row; row < block.end_row && block.first_column == 0; ++row) {
        io.out<int64_t>(2)[row] += first;
      }
      if ((first + count) * sizeof(T) > room.size()) continue;
      CopyPart(buffer, count, reinterpret_cast<T*>(room.data()) + first, room.size());
    }
    hwy::FlushStream();
  });
  return total;
}

Kernel CompressKernel(const BitmaskLayout& layout, const CpuDevice& cpu) {
  const Blocks blocks(layout, 128 << 10);
  return ForElementSize(layout.dtype, [&]<class T>(T) {
    // The first run has no room and only counts, so that no more is ever allocated than is needed.
    const auto run = [=](const Buffers& io) HWY_ATTR {
      const std::span<std::byte> room = io.late->Room(0);
      const int64_t count = Compress<T>(layout, blocks, io, room);
      auto* values = static_cast<std::byte*>(io.late->Resize(0, {count}));
      if (count * sizeof(T) > room.size())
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
    CopyPart(buffer, to - buffer, dense + block.first_row * layout.columns + block.first_column,
             layout.shape.elements() * sizeof(T));
  }
  hwy::FlushStream();
}

Kernel DecompressKernel(const BitmaskLayout& layout, const CpuDevice& cpu) {
  const Blocks blocks(layout, 1 << 10);
  return ForElementSize(layout.dtype, [&]<class T>(T) {
    const auto run = [=](const Buffers& io) HWY_ATTR {
      const BitmaskView view(layout, io, 0);
      view.Check();
      ParallelForDynamic(blocks.count(), blocks.elements(), [&](Share share) HWY_ATTR {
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

Kernel BitmaskCompress::Cpu(const BitmaskLayout& plan, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(CompressKernel)(plan, cpu);
}

Kernel BitmaskDecompress::Cpu(const BitmaskLayout& plan, const CpuDevice& cpu) {
  return HWY_DYNAMIC_DISPATCH(DecompressKernel)(plan, cpu);
}

}  // namespace doppio::ops
#endif
