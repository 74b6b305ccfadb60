#include <cstring>

#include "doppio/operators/movement/concat.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// The whole tensor as a sequence of runs, each contiguous in one of the pieces.
class Runs {
 public:
  explicit Runs(const Pieces& pieces)
      : dtype_(pieces.dtype), element_bytes_(SizeOf(pieces.dtype)), starts_(1, 0) {
    for (const int64_t size : pieces.sizes) starts_.push_back(starts_.back() + size * pieces.inner);
    elements_ = pieces.outer * starts_.back();
  }

  // Calls `visit(piece, byte in the piece, byte in the whole, elements)`. Threads share the whole
  // evenly, however the pieces are sized.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    if (elements_ == 0) return;
    // Copying a string may throw, which only the calling thread can survive.
    ParallelForDynamic(elements_, dtype_ == DType::kString ? 0 : 1, [&](Share share) {
      const int64_t width = starts_.back();
      for (int64_t row = share.begin / width; row * width < share.end; ++row) {
        for (size_t piece = 0; piece + 1 < starts_.size(); ++piece) {
          const int64_t size = starts_[piece + 1] - starts_[piece];
          const int64_t start = row * width + starts_[piece];
          const int64_t begin = std::max(start, share.begin);
          const int64_t end = std::min(start + size, share.end);
          if (begin >= end) continue;
          visit(piece, (row * size + begin - start) * element_bytes_, begin * element_bytes_,
                end - begin);
        }
      }
    });
  }

  void Copy(const std::byte* from, int64_t count, std::byte* to) const {
    if (dtype_ == DType::kString) return internal::CopyElements(dtype_, from, count, to);
    const size_t bytes = count * element_bytes_;
    if (bytes < 4 || bytes > 16) {
      std::memcpy(to, from, bytes);
      return;
    }
    // Joining columns copies a few bytes at a time, where a call costs more than the copy.
    for (size_t i = 0; i + 4 < bytes; i += 4) std::memcpy(to + i, from + i, 4);
    std::memcpy(to + bytes - 4, from + bytes - 4, 4);
  }

 private:
  DType dtype_;
  size_t element_bytes_;
  Integers starts_;  // Of each piece within a row of the whole, and then the row's length.
  int64_t elements_;
};

}  // namespace

Kernel Concat::Cpu(const Pieces& pieces, const CpuDevice&) {
  return {"copy", [runs = Runs(pieces), sizes = pieces.sizes](const Buffers& io) {
            runs.ForEach([&](size_t piece, size_t in_piece, size_t in_whole, int64_t count) {
              runs.Copy(io.in<std::byte>(piece) + in_piece, count, io.out<std::byte>(0) + in_whole);
            });
            if (auto* split_info = io.out<int32_t>(1))
              std::copy(sizes.begin(), sizes.end(), split_info);
          }};
}

Kernel Split::Cpu(const Pieces& pieces, const CpuDevice&) {
  return {"copy", [runs = Runs(pieces)](const Buffers& io) {
            runs.ForEach([&](size_t piece, size_t in_piece, size_t in_whole, int64_t count) {
              runs.Copy(io.in<std::byte>(0) + in_whole, count, io.out<std::byte>(piece) + in_piece);
            });
          }};
}

}  // namespace doppio::ops
