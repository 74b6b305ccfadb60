// A block of tiles goes from the input's transform, through one product for each point, to the
// output's transform while it is in the cache.
#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/winograd/output_guard.h"
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

class Forward {
 public:
  Forward(const Convolution& conv, int64_t points, const FilterLayout& layout, bool packs,
          Clamp clamp, int threads)
      : tiling_(conv, points),
        guard_(tiling_),
        layout_(layout),
        packs_(packs),
        clamp_(clamp),
        channels_(PadToPanels(tiling_.x().channels)),
        columns_(PadToPanels(tiling_.y().channels)),
        filter_point_(PaddedStride(columns_ * tiling_.x().channels)) {
    // Threads that have their own tiles each read all the filters, but exchange nothing.
    const int64_t tiles = tiling_.BlockTiles(1);
    const bool fit = threads * tiles * tiling_.TileElements() <= 2 * kMaxBlockElements;
    workers_ = fit && tiling_.tiles() >= threads * tiles / 3 ? threads : 1;
    blocks_ = workers_ * CeilDiv(tiling_.tiles(), workers_ * tiles);
    block_ = CeilDiv(tiling_.tiles(), blocks_);
  }

  Kernel ToKernel() const {
    const int64_t floats = TransformedElements() + (packs_ ? layout_.packed_elements() : 0);
    const Kernel::Packing packing = {1, CheckBytes() + floats * sizeof(float),
                                     [*this](const Buffers& io) { TransformFilters(io); },
                                     tiling_.name()};
    return {.name = tiling_.name(),
            .run = [*this](const Buffers& io) { Run(io); },
            .scratch_bytes = workers_ * BlockBytes(),
            .packing = packing,
            .saved_flops = tiling_.saved_flops()};
  }

 private:
  // The parts of Buffers::packed. The guard needs the untransformed filters too.
  struct Filters {
    FilterCheck* checks;  // One for each panel.
    float* gains;
    float* transformed;  // [groups, points, panels, channels, kPanelWidth]
    const float* untransformed;
  };

  struct Group {
    const float* x;
    Filters filters;
    Epilogue epilogue;
    float* y;
  };

  int64_t Panels() const { return columns_ / kPanelWidth; }
  size_t CheckBytes() const {
    return layout_.groups * (Panels() * sizeof(FilterCheck) + channels_ * sizeof(float));
  }
  int64_t TransformedElements() const { return layout_.groups * tiling_.points() * filter_point_; }
  Filters FiltersOf(const Buffers& io, int64_t group) const {
    auto* const transformed = reinterpret_cast<float*>(io.packed + CheckBytes());
    const float* untransformed = packs_ ? transformed + TransformedElements() : io.in<float>(1);
    return {reinterpret_cast<FilterCheck*>(io.packed) + group * Panels(),
            transformed - (layout_.groups - group) * channels_,
            transformed + group * tiling_.points() * filter_point_,
            untransformed + group * layout_.packed_group()};
  }

  TileBuffer BufferAt(float* first, int64_t width) const {
    return {first, PaddedStride(block_ * width), width, kPanelWidth};
  }
  // In the elements that ParallelFor counts.
  int64_t BlockWork() const { return block_ * tiling_.points() * channels_ * Panels(); }
  size_t BlockBytes() const {
    return block_ * sizeof(TileCheck) +
           tiling_.points() * (PaddedStride(block_ * channels_) + PaddedStride(block_ * columns_)) *
               sizeof(float);
  }

  void TransformFilters(const Buffers& io) const {
    if (packs_)
      PackFilters(layout_, io.in<float>(1), FiltersOf(io, 0).transformed + TransformedElements());
    for (int64_t g = 0; g < layout_.groups; ++g)
      guard_.FindGains(FiltersOf(io, g).untransformed, FiltersOf(io, g).gains);
    const int64_t tap = layout_.channels * kPanelWidth;
    ParallelForDynamic(layout_.groups * Panels(), tap * tiling_.points(), [&](Share share) {
      for (int64_t index = share.begin; index < share.end; ++index) {
        const auto [group, panel] = std::div(index, Panels());
        const Filters filters = FiltersOf(io, group);
        const float* from = filters.untransformed + panel * layout_.taps * tap;
        float* to = filters.transformed + panel * tap;
        filters.checks[panel] = guard_.CheckFilters(from, filters.gains);
        for (int64_t i = 0; i < tap; i += kPanelWidth) {
          tiling_.transforms().filter.evaluate({from + i, tiling_.kernel() * tap, tap},
                                               tiling_.ViewAt(to + i, filter_point_));
        }
      }
    });
  }

  void Run(const Buffers& io) const {
    const Epilogue epilogue = {io.in<float>(2), io.in<float>(3), io.in<float>(4), clamp_};
    const ImageLayout& x = tiling_.x();
    const ImageLayout& y = tiling_.y();
    for (int64_t g = 0; g < layout_.groups; ++g) {
      const int64_t offset = g * y.channels * y.channel_stride;
      const Group group = {io.in<float>(0) + g * x.channels * x.channel_stride, FiltersOf(io, g),
                           epilogue.From(g * y.channels, offset), io.out<float>(0) + offset};
      // Either this loop has the threads, or those inside a block do.
      ParallelForDynamic(blocks_, workers_ > 1 ? BlockWork() : 0, [&](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) {
          const Interval tiles = {tiling_.tiles() * i / blocks_,
                                  tiling_.tiles() * (i + 1) / blocks_};
          if (tiles.size() > 0) RunBlock(group, tiles, io.scratch + share.worker * BlockBytes());
        }
      });
    }
  }

  void RunBlock(const Group& group, Interval tiles, std::byte* scratch) const {
    auto* const checks = reinterpret_cast<TileCheck*>(scratch);
    const TileBuffer in = BufferAt(reinterpret_cast<float*>(checks + block_), channels_);
    const TileBuffer out = BufferAt(in.first + tiling_.points() * in.point, columns_);
    const auto tiles_of = [&](Share share) {
      return Interval{tiles.begin + share.begin, tiles.begin + share.end};
    };
    ParallelFor(tiles.size(), tiling_.points() * channels_ * 4, [&](Share share) {
      tiling_.ReadInput(group.x, tiles_of(share), in.From(share.begin),
                        [&](int64_t tile, const Patch& patch, const TileView<const float>& values) {
                          guard_.CheckInput(group.x, group.filters.gains, patch, values,
                                            checks[share.begin + tile]);
                        });
    });
    ParallelForDynamic(tiling_.points(), tiles.size() * channels_ * columns_ / 4, [&](Share share) {
      for (int64_t p = share.begin; p < share.end; ++p) {
        multiply_({tiles.size(),
                   columns_,
                   {in.first + p * in.point, tiling_.x().channels, channels_},
                   group.filters.transformed + p * filter_point_,
                   out.first + p * out.point,
                   columns_});
      }
    });
    ParallelFor(tiles.size(), tiling_.points() * columns_ * 4, [&](Share share) {
      tiling_.WriteOutput(out.From(share.begin), tiles_of(share), group.epilogue, group.y,
                          [&](int64_t tile, const Patch& patch, const TileView<float>& results) {
                            guard_.Repair(
                                group.x, patch, checks[share.begin + tile],
                                group.filters.untransformed + patch.channel * layout_.depth(),
                                group.filters.checks[patch.channel / kPanelWidth], results);
                          });
    });
  }

  Tiling tiling_;
  OutputGuard guard_;
  FilterLayout layout_;
  bool packs_;  // Whether the filters come unpacked.
  Clamp clamp_;
  // Padded to whole panels.
  int64_t channels_;
  int64_t columns_;
  int64_t filter_point_;
  // The threads that take whole blocks. With 1, all threads share each block.
  int64_t workers_;
  int64_t blocks_;
  int64_t block_;  // The most tiles in a block.
  GemmFunction multiply_ = Float32GemmConfig().gemm;
};

}  // namespace

Kernel PrepareWinograd(const Convolution& conv, int64_t points, Clamp clamp, const CpuDevice& cpu) {
  return Forward(conv, points, conv.Filters(), /*packs=*/false, clamp, cpu.threads).ToKernel();
}

Kernel PrepareWinogradPass(ConvPass pass, const Convolution& conv, int64_t points,
                           const CpuDevice& cpu) {
  if (pass == ConvPass::kFilterGradient) return PrepareWinogradFilterGradient(conv, points, cpu);
  if (pass == ConvPass::kForward) {
    const Forward y(conv, points, conv.Filters(), /*packs=*/true, Clamp(), cpu.threads);
    return Rewired(y.ToKernel(), {In(0), In(1), Chain::None(), In(2)}, {Out(0)});
  }
  const Forward dx(conv.Reversed(), points, conv.Filters().Reversed(), /*packs=*/true, Clamp(),
                   cpu.threads);
  Kernel kernel = Rewired(dx.ToKernel(), {In(1), In(0)}, {Out(0)});
  kernel.saved_flops += conv.Flops() - conv.Reversed().Flops();  // dX is counted as Y is.
  return kernel;
}

}  // namespace doppio::ops
