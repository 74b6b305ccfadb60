// For each point, dW is transpose(X) * dY over all tiles. The threads transform a block of tiles
// together and then divide the points, so there is one set of sums whatever their number.
#include "doppio/operators/winograd/tiling.h"
#include "doppio/operators/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

int64_t Tune(const char* name, int64_t value) {
  const char* v = getenv(name);
  return v ? atol(v) : value;
}

class FilterGradient {
 public:
  FilterGradient(const Convolution& conv, int64_t points)
      : tiling_(conv, points),
        layout_(conv.Filters()),
        kernel_side_(conv.window.extents[0].kernel),
        channels_(InWholeStrips(layout_.channels)),
        columns_(InWholeStrips(layout_.filters)),
        sum_point_(Staggered(layout_.channels * columns_)) {
    const int64_t kBlockTiles = Tune("GT", 64);
    const int64_t most = std::clamp<int64_t>(
        kMaxBlockElements / (tiling_.points() * (channels_ + columns_)), 1, kBlockTiles);
    block_ = CeilDiv(tiling_.tiles(), CeilDiv(tiling_.tiles(), most));
    for (int64_t c = 0; c < layout_.channels; ++c)
      row_offsets_.push_back(c / kStrip * block_ * kStrip + c % kStrip);
  }

  Kernel ToKernel() const {
    const int64_t per_point =
        Staggered(block_ * channels_) + Staggered(block_ * columns_) + sum_point_;
    return {tiling_.name(), [*this](const Buffers& io) { Run(io); },
            (layout_.packed_elements() + tiling_.points() * per_point) * sizeof(float)};
  }

 private:
  // The transform back magnifies rounding errors, so the sums must not run for long.
  static constexpr int64_t kBlocksPerSum = 64;

  void Run(const Buffers& io) const {
    auto* const packed = reinterpret_cast<float*>(io.scratch);
    float* const sums = packed + layout_.packed_elements();
    std::fill(packed, sums, 0.0F);
    for (int64_t g = 0; g < layout_.groups; ++g) {
      const float* x = io.in<float>(0) + g * layout_.channels * tiling_.x().channel_stride;
      const float* dy = io.in<float>(1) + g * layout_.filters * tiling_.y().channel_stride;
      for (int64_t block = 0; block * block_ < tiling_.tiles(); ++block) {
        const Interval tiles = {block * block_, std::min((block + 1) * block_, tiling_.tiles())};
        AddBlock(x, dy, tiles, block % kBlocksPerSum == 0, sums);
        if ((block + 1) % kBlocksPerSum == 0 || tiles.end == tiling_.tiles())
          AddSums(sums, packed + g * layout_.packed_group());
      }
    }
    UnpackFilters(layout_, packed, io.out<float>(0));
  }

  // `sums` is [points, channels, columns], and the block's own memory follows it.
  void AddBlock(const float* x, const float* dy, Interval tiles, bool first, float* sums) const {
    const Spectra in = {sums + tiling_.points() * sum_point_, Staggered(block_ * channels_), kStrip,
                        block_ * kStrip};
    const Spectra out = {in.first + tiling_.points() * in.point, Staggered(block_ * columns_),
                         kStrip, tiles.size() * kStrip};
    ParallelFor(tiles.size(), tiling_.points() * (channels_ + columns_) * 4, [&](Share share) {
      const Interval own = {tiles.begin + share.begin, tiles.begin + share.end};
      tiling_.ReadInput(x, own, in.From(share.begin));
      tiling_.ReadOutputGradient(dy, own, out.From(share.begin));
    });
    ParallelFor(tiling_.points(), tiles.size() * channels_ * columns_, [&](Share share) {
      for (int64_t p = share.begin; p < share.end; ++p) {
        float* const sum = sums + p * sum_point_;
        const LeftFactor a = {in.first + p * in.point, tiles.size(), 0, row_offsets_.data(),
                              kStrip};
        multiply_({layout_.channels,
                   columns_,
                   a,
                   out.first + p * out.point,
                   sum,
                   columns_,
                   {.residual = first ? nullptr : sum}});
      }
    });
  }

  void AddSums(const float* sums, float* packed) const {
    ParallelFor(layout_.channels, tiling_.points() * columns_, [&](Share share) {
      alignas(64) float taps[5 * 5][kStrip];
      for (int64_t c = share.begin; c < share.end; ++c) {
        for (int64_t column = 0; column < columns_; column += kStrip) {
          tiling_.transforms().filter.gather(
              tiling_.GridAt(sums + c * columns_ + column, sum_point_),
              {taps[0], kernel_side_ * kStrip, kStrip});
          for (int64_t tap = 0; tap < layout_.taps; ++tap) {
            float* to = packed + column * layout_.depth() + (tap * layout_.channels + c) * kStrip;
            for (int64_t i = 0; i < kStrip; ++i) taps[tap][i] += to[i];
            std::copy_n(taps[tap], kStrip, to);
          }
        }
      }
    });
  }

  Tiling tiling_;
  FilterLayout layout_;
  int64_t kernel_side_;
  // In whole strips.
  int64_t channels_;
  int64_t columns_;
  int64_t sum_point_;
  int64_t block_;
  std::vector<int64_t> row_offsets_;
  MultiplyFunction multiply_ = ChooseMultiply();
};

}  // namespace

Kernel PrepareWinogradFilterGradient(const Convolution& conv, int64_t points) {
  return FilterGradient(conv, points).ToKernel();
}

}  // namespace doppio::ops
