#include <cstring>

#include "doppio/kernels/copy/short_rows.h"
#include "doppio/operators/movement/concat.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// `rows` runs of `count` elements, each contiguous both in a piece and in the whole. Offsets and
// strides count bytes.
struct PieceBlock {
  size_t piece;
  int64_t in_piece;
  int64_t in_whole;
  int64_t count;
  int64_t rows = 1;
  int64_t piece_stride = 0;
  int64_t whole_stride = 0;
};

// The whole tensor as blocks that each lie in one of the pieces.
class PieceBlocks {
 public:
  explicit PieceBlocks(const Pieces& pieces)
      : dtype_(pieces.dtype),
        bytes_(static_cast<int64_t>(SizeOf(pieces.dtype))),
        rows_(pieces.outer),
        starts_(pieces.sizes.size() + 1) {
    for (size_t i = 0; i < pieces.sizes.size(); ++i)
      starts_[i + 1] = starts_[i] + pieces.sizes[i] * pieces.inner;
  }

  // Calls `visit(block)`.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    if (rows_ * starts_.back() == 0) return;
    const int64_t mean_bytes = starts_.back() * bytes_ / (std::ssize(starts_) - 1);
    const bool narrow = rows_ > 1 && mean_bytes <= kShortRowBytes && dtype_ != DType::kString;
    narrow ? ForEachBand(visit) : ForEachRun(visit);
  }

  void Copy(const PieceBlock& block, const std::byte* from, int64_t from_stride, std::byte* to,
            int64_t to_stride) const {
    if (dtype_ == DType::kString) return internal::CopyElements(dtype_, from, block.count, to);
    if (block.rows == 1) return void(std::memcpy(to, from, block.count * bytes_));
    CopyShortRows(from, from_stride, block.rows, block.count * bytes_, to, to_stride);
  }

 private:
  // Blocks of one row. Threads share the whole evenly, however the pieces are sized.
  template <class Visit>
  void ForEachRun(const Visit& visit) const {
    const int64_t width = starts_.back();
    // Copying a string may throw, which only the calling thread can survive.
    ParallelForDynamic(rows_ * width, dtype_ == DType::kString ? 0 : 1, [&](Share share) {
      for (int64_t row = share.begin / width; row * width < share.end; ++row) {
        for (size_t piece = 0; piece + 1 < starts_.size(); ++piece) {
          const int64_t size = starts_[piece + 1] - starts_[piece];
          const int64_t start = row * width + starts_[piece];
          const int64_t begin = std::max(start, share.begin);
          const int64_t end = std::min(start + size, share.end);
          if (begin < end)
            visit({piece, (row * size + begin - start) * bytes_, begin * bytes_, end - begin});
        }
      }
    });
  }

  // Blocks of as many rows as stay in the first cache while each piece gets its turn.
  template <class Visit>
  void ForEachBand(const Visit& visit) const {
    constexpr int64_t kBandBytes = 8 << 10;
    const int64_t width = starts_.back();
    const int64_t band = internal::CeilDiv(kBandBytes, width * bytes_);
    ParallelForDynamic(rows_, width, [&](Share share) {
      for (int64_t row = share.begin; row < share.end; row += band) {
        for (size_t piece = 0; piece + 1 < starts_.size(); ++piece) {
          const int64_t size = starts_[piece + 1] - starts_[piece];
          if (size == 0) continue;
          visit({piece, row * size * bytes_, (row * width + starts_[piece]) * bytes_, size,
                 std::min(band, share.end - row), size * bytes_, width * bytes_});
        }
      }
    });
  }

  DType dtype_;
  int64_t bytes_;  // Of an element.
  int64_t rows_;
  Integers starts_;  // Of each piece within a row of the whole, and then the row's length.
};

}  // namespace

Kernel Concat::Cpu(const Pieces& pieces, const CpuDevice&) {
  return {"copy", [blocks = PieceBlocks(pieces), sizes = pieces.sizes](const Buffers& io) {
            blocks.ForEach([&](const PieceBlock& block) {
              blocks.Copy(block, io.in<std::byte>(block.piece) + block.in_piece, block.piece_stride,
                          io.out<std::byte>(0) + block.in_whole, block.whole_stride);
            });
            if (auto* split_info = io.out<int32_t>(1))
              std::copy(sizes.begin(), sizes.end(), split_info);
          }};
}

Kernel Split::Cpu(const Pieces& pieces, const CpuDevice&) {
  return {"copy", [blocks = PieceBlocks(pieces)](const Buffers& io) {
            blocks.ForEach([&](const PieceBlock& block) {
              blocks.Copy(block, io.in<std::byte>(0) + block.in_whole, block.whole_stride,
                          io.out<std::byte>(block.piece) + block.in_piece, block.piece_stride);
            });
          }};
}

}  // namespace doppio::ops
