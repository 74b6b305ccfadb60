// For each point, dW is transpose(X) * dY over all tiles.
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/winograd/gradient_guard.h"
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

class FilterGradient {
 public:
  FilterGradient(const Convolution& conv, int64_t points, int threads)
      : tiling_(conv, points),
        layout_(conv.Filters()),
        guard_(tiling_, layout_),
        direct_(PrepareDirectFilterGradient(conv, {threads})),
        channels_(PadToPanels(layout_.channels)),
        columns_(PadToPanels(layout_.filters)),
        sum_point_(PaddedStride(layout_.channels * columns_)) {
    // Threads that have their own sums exchange nothing, but each set has to be gathered.
    const int64_t tiles = tiling_.BlockTiles(2);
    const bool fit = threads * (tiling_.points() * sum_point_ + tiles * tiling_.TileElements()) <=
                     2 * kMaxBlockElements;
    workers_ = fit && tiling_.tiles() >= threads * tiles ? threads : 1;
    const int64_t own = CeilDiv(tiling_.tiles(), workers_);
    block_ = CeilDiv(own, CeilDiv(own, tiles));
    row_offsets_ = PackedRowOffsets(layout_.channels, block_);
  }

  Kernel ToKernel() const {
    const size_t results = (layout_.packed_elements() + guard_.noise_elements()) * sizeof(float);
    const size_t work =
        std::max(workers_ * WorkerElements() * sizeof(float), guard_.scratch_bytes());
    return {.name = tiling_.name(),
            .run = [*this](const Buffers& io) { Run(io); },
            .scratch_bytes = std::max(results + work, direct_.scratch_bytes),
            .saved_flops = tiling_.saved_flops()};
  }

 private:
  // The transform back magnifies rounding errors, so the sums must not run for long.
  static constexpr int64_t kBlocksPerSum = 64;

  int64_t WorkerElements() const {
    return tiling_.points() *
           (sum_point_ + PaddedStride(block_ * channels_) + PaddedStride(block_ * columns_));
  }

  void Run(const Buffers& io) const {
    auto* const packed = reinterpret_cast<float*>(io.scratch);
    float* const noise = packed + layout_.packed_elements();
    float* const sums = noise + guard_.noise_elements();
    const int64_t rounds = CeilDiv(tiling_.tiles(), workers_ * block_ * kBlocksPerSum);
    for (int64_t g = 0; g < layout_.groups; ++g) {
      const float* x = io.in<float>(0) + g * layout_.channels * tiling_.x().channel_stride;
      const float* dy = io.in<float>(1) + g * layout_.filters * tiling_.y().channel_stride;
      for (int64_t round = 0; round < rounds; ++round) {
        internal::ThrowIfInterrupted();
        ParallelFor(workers_, internal::kElementsPerThread, [&](Share share) {
          for (int64_t worker = share.begin; worker < share.end; ++worker) {
            const auto boundary = [&](int64_t i) {
              return tiling_.tiles() * (round * workers_ + worker + i) / (rounds * workers_);
            };
            for (int64_t first = boundary(0); first < boundary(1); first += block_) {
              AddBlock(x, dy, {first, std::min(first + block_, boundary(1))}, first == boundary(0),
                       sums + worker * WorkerElements());
            }
          }
        });
        Gather(sums, round == 0, packed + g * layout_.packed_group(),
               noise + g * layout_.channels * columns_);
      }
    }
    if (!guard_.Repair(io.in<float>(0), io.in<float>(1), noise, packed,
                       reinterpret_cast<std::byte*>(sums))) {
      return direct_.run(io);
    }
    UnpackFilters(layout_, packed, io.out<float>(0));
  }

  // `sums` is [points, channels, columns], and the block's own memory follows it.
  void AddBlock(const float* x, const float* dy, Interval tiles, bool first, float* sums) const {
    const TileBuffer in = {sums + tiling_.points() * sum_point_, PaddedStride(block_ * channels_),
                           kPanelWidth, block_ * kPanelWidth};
    const TileBuffer out = {in.first + tiling_.points() * in.point, PaddedStride(block_ * columns_),
                            kPanelWidth, tiles.size() * kPanelWidth};
    ParallelFor(tiles.size(), tiling_.points() * (channels_ + columns_) * 4, [&](Share share) {
      const Interval own = {tiles.begin + share.begin, tiles.begin + share.end};
      tiling_.ReadInput(x, own, in.From(share.begin));
      tiling_.ReadOutputGradient(dy, own, out.From(share.begin));
    });
    ParallelForDynamic(tiling_.points(), tiles.size() * channels_ * columns_ / 4, [&](Share share) {
      for (int64_t p = share.begin; p < share.end; ++p) {
        float* const sum = sums + p * sum_point_;
        const GemmLhs a = {in.first + p * in.point, tiles.size(), 0, row_offsets_.data(),
                           kPanelWidth};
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

  // Transforms each worker's sums back, and adds them to the packed gradient.
  void Gather(const float* sums, bool first, float* packed, float* noise) const {
    ParallelFor(layout_.channels, tiling_.points() * columns_, [&](Share share) {
      alignas(64) float taps[5 * 5][kPanelWidth];
      for (int64_t worker = 0; worker < workers_; ++worker) {
        for (int64_t panel = share.begin * columns_; panel < share.end * columns_;
             panel += kPanelWidth) {
          float* to = packed + panel % columns_ * layout_.depth() + panel / columns_ * kPanelWidth;
          const int64_t tap_stride = layout_.channels * kPanelWidth;
          const bool adds = !first || worker > 0;
          float* own_noise =
              noise + panel % columns_ * layout_.channels + panel / columns_ * kPanelWidth;
          if (!adds) std::fill_n(own_noise, kPanelWidth, 0.0F);
          guard_.AddNoise(sums + worker * WorkerElements() + panel, sum_point_, own_noise);
          tiling_.transforms().filter.gather(
              tiling_.ViewAt(sums + worker * WorkerElements() + panel, sum_point_),
              adds ? TileView<float>{taps[0], tiling_.kernel() * kPanelWidth, kPanelWidth}
                   : TileView<float>{to, tiling_.kernel() * tap_stride, tap_stride});
          for (int64_t tap = 0; adds && tap < layout_.taps; ++tap, to += tap_stride) {
            for (int64_t i = 0; i < kPanelWidth; ++i) taps[tap][i] += to[i];
            std::copy_n(taps[tap], kPanelWidth, to);
          }
        }
      }
    });
  }

  Tiling tiling_;
  FilterLayout layout_;
  GradientGuard guard_;
  Kernel direct_;
  // Padded to whole panels.
  int64_t channels_;
  int64_t columns_;
  int64_t sum_point_;
  // The threads that have their own blocks and sums. With 1, all threads share each block.
  int64_t workers_;
  int64_t block_;
  std::vector<int64_t> row_offsets_;
  GemmFunction multiply_ = Float32GemmConfig().gemm;
};

}  // namespace

Kernel PrepareWinogradFilterGradient(const Convolution& conv, int64_t points,
                                     const CpuDevice& cpu) {
  return FilterGradient(conv, points, cpu.threads).ToKernel();
}

}  // namespace doppio::ops
