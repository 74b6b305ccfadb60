// A copy moves *words*: the widest pieces, of up to 16 bytes, that its contiguous runs allow.
#include "doppio/kernels/copy/copy_kernels.h"
#include "doppio/kernels/copy/rearrange.h"
#include "doppio/kernels/copy/transpose_kernels.h"
#include "doppio/kernels/cuda/host.h"

namespace doppio::ops {
namespace {

using cuda::kTileAxes;

constexpr int64_t kWidestWord = 16;

bool IsRun(const WalkAxis& axis) { return axis.stride_a == 1 && axis.stride_b == 1; }

// In bytes, for arrays that are aligned to it.
int64_t WidestWord(const Rearrangement& copy) {
  const auto element = static_cast<int64_t>(SizeOf(copy.dtype));
  if (std::ranges::none_of(copy.axes, IsRun)) return element;
  int64_t bits = kWidestWord / element | copy.from | copy.to;
  for (const WalkAxis& axis : copy.axes)
    bits |= IsRun(axis) ? axis.size : axis.stride_a | axis.stride_b;
  return (bits & -bits) * element;
}

// Removes the innermost axis that `suits`.
std::optional<WalkAxis> TakeAxis(std::vector<WalkAxis>& axes, const auto& suits) {
  const auto found = std::find_if(axes.rbegin(), axes.rend(), suits);
  if (found == axes.rend()) return std::nullopt;
  const WalkAxis axis = *found;
  axes.erase(std::next(found).base());
  return axis;
}

// The first two axes grow in turn, since the shorter one decides how well accesses coalesce.
std::array<int, kTileAxes> TileExtents(const std::array<WalkAxis, kTileAxes>& axes) {
  std::array<int, kTileAxes> extents = {1, 1, 1};
  const auto can_grow = [&](int i) { return extents[i] < axes[i].size; };
  for (int words = 1; words < cuda::kTileThreads * cuda::kTileSteps; words *= 2) {
    const int shorter = extents[0] <= extents[1] ? 0 : 1;
    const int next = can_grow(shorter) ? shorter : can_grow(1 - shorter) ? 1 - shorter : 2;
    if (can_grow(next)) extents[next] *= 2;
  }
  return extents;
}

cuda::Transposition PlanTiles(const std::array<WalkAxis, kTileAxes>& axes,
                              const std::vector<WalkAxis>& others) {
  const std::array<int, kTileAxes> extents = TileExtents(axes);
  // The padding sends the words that a warp writes to different banks.
  constexpr int kBanks = 32;
  const int pitch = extents[0] + (extents[0] >= kBanks ? std::max(kBanks / extents[1], 1) : 1);
  const std::array cell_strides = {1, pitch, pitch * extents[1]};
  const auto order = [&](int fastest, int64_t WalkAxis::*stride) {
    cuda::TileOrder order = {};
    int shift = 0;
    for (const int i : {fastest, 1 - fastest, 2}) {
      // The last axis keeps all high bits, so that the threads beyond a small tile lie outside it.
      const int mask = i == 2 ? std::numeric_limits<int>::max() : extents[i] - 1;
      order.axes[i] = {shift, mask, cell_strides[i], axes[i].*stride};
      shift += std::countr_zero(static_cast<unsigned>(extents[i]));
    }
    for (int k = 0; k < cuda::kTileSteps; ++k) order.steps[k] = order.At(k * cuda::kTileThreads);
    return order;
  };
  cuda::Transposition plan = {.other_axes = IndexerOf(others),
                              .tiles = 1,
                              .cells = cell_strides[2] * extents[2],
                              .read = order(0, &WalkAxis::stride_a),
                              .write = order(1, &WalkAxis::stride_b)};
  for (int i = 0; i < kTileAxes; ++i) {
    const int64_t tiles = cuda::CeilDiv(axes[i].size, extents[i]);
    plan.axes[i] = {axes[i].size, extents[i], cuda::Divider(tiles)};
    plan.tiles *= tiles;
  }
  for (const WalkAxis& axis : others) plan.tiles *= axis.size;
  return plan;
}

class WordCopy {
 public:
  WordCopy(const Rearrangement& copy, int64_t word_bytes) : word_bytes_(word_bytes) {
    const int64_t elements = word_bytes / static_cast<int64_t>(SizeOf(copy.dtype));
    words_ = copy.elements() / elements;
    std::vector<WalkAxis> axes;
    for (const WalkAxis& axis : copy.axes) {
      axes.push_back(IsRun(axis)
                         ? WalkAxis{axis.size / elements, 1, 1}
                         : WalkAxis{axis.size, axis.stride_a / elements, axis.stride_b / elements});
      if (axes.back().size == 1) axes.pop_back();
    }
    const auto written = TakeAxis(axes, [](const WalkAxis& axis) { return axis.stride_b == 1; });
    // The widest words fill half a sector each, and so need no tiles.
    const bool scatters = written && std::abs(written->stride_a) > 1 && word_bytes < kWidestWord;
    const auto read =
        TakeAxis(axes, [&](const WalkAxis& axis) { return scatters && axis.stride_a == 1; });
    if (read) {
      const auto third = TakeAxis(axes, [](const WalkAxis&) { return true; });
      tiles_ = PlanTiles({*read, *written, third.value_or(WalkAxis())}, axes);
      return;
    }
    if (written) axes.push_back(*written);  // Neighbouring threads write neighbouring words.
    indexer_ = IndexerOf(axes);
  }

  const char* name() const { return tiles_ ? "tiled" : "strided"; }

  bool IsAligned(const void* array) const {
    return reinterpret_cast<uintptr_t>(array) % word_bytes_ == 0;
  }

  void Run(const internal::Queue& queue, const void* source, void* target) const {
    tiles_ ? cuda::CopyTransposed(queue, *tiles_, word_bytes_, source, target)
           : cuda::CopyStrided(queue, words_, indexer_, word_bytes_, source, target);
  }

 private:
  size_t word_bytes_;
  int64_t words_;
  std::optional<cuda::Transposition> tiles_;
  cuda::Indexer indexer_;
};

}  // namespace

// A tensor may borrow the caller's memory, which is only sure to be aligned to its elements.
Kernel PrepareRearrangement(const Rearrangement& copy, const CudaDevice&) {
  const auto element = static_cast<int64_t>(SizeOf(copy.dtype));
  const WordCopy wide(copy, WidestWord(copy));
  return {wide.name(), [wide, narrow = WordCopy(copy, element), from = copy.from * element,
                        to = copy.to * element](const Buffers& io) {
            const std::byte* const source = io.in<std::byte>(0) + from;
            std::byte* const target = io.out<std::byte>(0) + to;
            const bool aligned = wide.IsAligned(source) && wide.IsAligned(target);
            (aligned ? wide : narrow).Run(QueueOf(io), source, target);
          }};
}

}  // namespace doppio::ops
