// For each point and phase, dW is transpose(X) * dY over all tiles.
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/winograd/gradient_guard.h"
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

class FilterGradient {
 public:
  FilterGradient(const Convolution& conv, int64_t points, int threads)
      : tiling_(ConvPass::kFilterGradient, conv, points),
        layout_(conv.Filters()),
        guard_(tiling_, layout_),
        direct_(PrepareDirectFilterGradient(conv, {threads})),
        channels_(PadToPanels(layout_.channels)),
        columns_(PadToPanels(layout_.filters)),
        threads_(threads),
        phases_(tiling_.x().phases()),
        sum_point_(PaddedStride(phases_ * layout_.channels * columns_)) {
    // Threads that have their own sums exchange nothing, but each set has to be gathered.
    const int64_t tiles = tiling_.BlockTiles(phases_ > 1 ? 3 : 2);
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
        std::max((workers_ * WorkerElements() + threads_ * tiling_.PatchElements()) * sizeof(float),
                 guard_.scratch_bytes());
    return {.name = tiling_.name(),
            .run = [*this](const Buffers& io) { Run(io); },
            .scratch_bytes = std::max(results + work, direct_.scratch_bytes),
            .saved_flops = tiling_.saved_flops()};
  }

 private:
  // The transform back magnifies rounding errors, so the sums must not run for long.
  static constexpr int64_t kBlocksPerSum = 64;

  int64_t WorkerElements() const {
    return tiling_.points() * (sum_point_ + PaddedStride(phases_ * block_ * channels_) +
                               PaddedStride(block_ * columns_));
  }

  void Run(const Buffers& io) const {
    auto* const packed = reinterpret_cast<float*>(io.scratch);
    float* const noise = packed + layout_.packed_elements();
    float* const sums = noise + guard_.noise_elements();
    float* const patches = sums + workers_ * WorkerElements();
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
                       sums + worker * WorkerElements(),
                       patches + share.worker * tiling_.PatchElements());
            }
          }
        });
        Gather(sums, round == 0, packed + g * layout_.packed_group(),
               noise + g * phases_ * layout_.channels * columns_);
      }
    }
    if (!guard_.Repair(io.in<float>(0), io.in<float>(1), noise, packed,
                       reinterpret_cast<std::byte*>(sums))) {
      return direct_.run(io);
    }
    UnpackFilters(layout_, packed, io.out<float>(0));
  }

  // `sums` is [points, phases, channels, columns], and the block's own memory follows it.
  void AddBlock(const float* x, const float* dy, Interval tiles, bool first, float* sums,
                float* patches) const {
    const bool cached = tiling_.StaysCached(block_);
    const TileBuffer in = {sums + tiling_.points() * sum_point_,
                           PaddedStride(phases_ * block_ * channels_),
                           block_ * channels_,
                           kPanelWidth,
                           block_ * kPanelWidth,
                           cached};
    const TileBuffer out = {in.first + tiling_.points() * in.point,
                            PaddedStride(block_ * columns_),
                            0,
                            kPanelWidth,
                            tiles.size() * kPanelWidth,
                            cached};
    ParallelFor(tiles.size(), tiling_.TileElements() * 4, [&](Share share) {
      const Interval own = {tiles.begin + share.begin, tiles.begin + share.end};
      float* const patch = patches + share.worker * tiling_.PatchElements();
      tiling_.ReadInput(x, own, in.From(share.begin), patch);
      tiling_.ReadOutputGradient(dy, own, out.From(share.begin), patch);
    });
    const int64_t work = phases_ * tiles.size() * channels_ * columns_ / 4;
    ParallelForDynamic(tiling_.points(), work, [&](Share share) {
      for (int64_t p = share.begin; p < share.end; ++p) {
        tiling_.ForEachPhaseAt(p, [&](const FilterPhase& phase) {
          float* const sum = sums + p * sum_point_ + phase.index * layout_.channels * columns_;
          in.Prefetch(in.At(p, phase), in.phase / kPanelWidth, kPanelWidth);
          const GemmLhs a = {in.At(p, phase), tiles.size(), 0, row_offsets_.data(), kPanelWidth};
          multiply_({layout_.channels,
                     columns_,
                     a,
                     out.At(p, phase),
                     sum,
                     columns_,
                     {.residual = first ? nullptr : sum}});
        });
      }
    });
  }

  // Transforms each worker's sums back, and adds them to the packed gradient.
  void Gather(const float* sums, bool first, float* packed, float* noise) const {
    ParallelFor(layout_.channels, tiling_.products() * columns_, [&](Share share) {
      for (int64_t worker = 0; worker < workers_; ++worker) {
        for (const FilterPhase& phase : tiling_.phases()) {
          for (int64_t i = share.begin * columns_; i < share.end * columns_; i += kPanelWidth) {
            const auto [channel, column] = std::div(i, columns_);
            const int64_t block = column * phases_ + phase.index * kPanelWidth;
            GatherPanel(
                phase,
                sums + worker * WorkerElements() + phase.index * layout_.channels * columns_ + i,
                first && worker == 0, packed + column * layout_.depth() + channel * kPanelWidth,
                noise + block * layout_.channels + channel * kPanelWidth);
          }
        }
      }
    });
  }

  // For one channel and one panel of filters.
  void GatherPanel(const FilterPhase& phase, const float* sums, bool first, float* packed,
                   float* noise) const {
    const TileView<const float> points = tiling_.PointsOf(phase, sums, sum_point_);
    const TileView<float> taps = tiling_.TapsOf(phase, packed, layout_.channels * kPanelWidth);
    if (first) std::fill_n(noise, kPanelWidth, 0.0F);
    guard_.AddNoise(points, noise);
    if (first) return tiling_.transforms().filter.gather(points, taps);

    alignas(64) float panels[kMaxPoints * kMaxPoints * kPanelWidth];
    const TileView<float> terms = {panels, kMaxPoints * kPanelWidth, kPanelWidth};
    tiling_.transforms().filter.gather(points, terms);
    for (int64_t row = 0; row < phase.missing.RowsOf(tiling_.phase_kernel()); ++row) {
      for (int64_t column = 0; column < phase.missing.ColumnsOf(tiling_.phase_kernel()); ++column) {
        float* const tap = taps.At(row, column);
        const float* term = terms.At(row, column);
#pragma omp simd
        for (int64_t i = 0; i < kPanelWidth; ++i) tap[i] += term[i];
      }
    }
  }

  Tiling tiling_;
  FilterLayout layout_;
  GradientGuard guard_;
  Kernel direct_;
  // Padded to whole panels.
  int64_t channels_;
  int64_t columns_;
  int64_t threads_;
  int64_t phases_;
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
