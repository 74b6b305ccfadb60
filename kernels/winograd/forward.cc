// A block of tiles goes from the input's transform, through one product for each point, to the
// output's transform while it is in the cache.
#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/winograd/output_guard.h"
#include "doppio/kernels/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

class Forward {
 public:
  Forward(ConvPass pass, const Convolution& conv, int64_t points, bool packs, Clamp clamp,
          int threads)
      : tiling_(pass, conv, points),
        guard_(tiling_),
        layout_(pass == ConvPass::kForward ? conv.Filters() : conv.Filters().Reversed()),
        packs_(packs),
        clamp_(clamp),
        threads_(threads),
        channels_(PadToPanels(tiling_.x().channels)),
        columns_(PadToPanels(tiling_.y().channels)),
        filter_point_(PaddedStride(std::ssize(tiling_.phases()) * FilterPhaseElements())) {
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
            .scratch_bytes =
                workers_ * BlockBytes() + threads_ * tiling_.PatchElements() * sizeof(float),
            .packing = packing,
            .saved_flops = tiling_.saved_flops()};
  }

 private:
  // The parts of Buffers::packed. The guard needs the untransformed filters too.
  struct Filters {
    FilterCheck* checks;  // [panels, phases of the output]
    float* gains;
    float* transformed;  // [groups, points, phases, panels, channels, kPanelWidth]
    const float* untransformed;
  };

  struct Group {
    const float* x;
    Filters filters;
    Epilogue epilogue;
    float* y;
  };

  int64_t Panels() const { return columns_ / kPanelWidth; }
  int64_t Checks() const { return Panels() * tiling_.y().phases(); }
  int64_t FilterPhaseElements() const { return columns_ * layout_.channels; }
  size_t CheckBytes() const {
    return layout_.groups * (Checks() * sizeof(FilterCheck) + channels_ * sizeof(float));
  }
  int64_t TransformedElements() const { return layout_.groups * tiling_.points() * filter_point_; }
  Filters FiltersOf(const Buffers& io, int64_t group) const {
    auto* const transformed = reinterpret_cast<float*>(io.packed + CheckBytes());
    const float* untransformed = packs_ ? transformed + TransformedElements() : io.in<float>(1);
    return {reinterpret_cast<FilterCheck*>(io.packed) + group * Checks(),
            transformed - (layout_.groups - group) * channels_,
            transformed + group * tiling_.points() * filter_point_,
            untransformed + group * layout_.packed_group()};
  }

  int64_t PointStride(const TiledImage& image) const {
    return PaddedStride(block_ * image.point_elements());
  }
  TileBuffer BufferAt(float* first, const TiledImage& image) const {
    const int64_t width = PadToPanels(image.channels);
    return {first, PointStride(image), image.split > 1 ? block_ * width : 0,
            width, kPanelWidth,        tiling_.StaysCached(block_)};
  }
  // In the elements that ParallelFor counts.
  int64_t BlockWork() const { return block_ * tiling_.products() * channels_ * Panels(); }
  size_t BlockBytes() const {
    return block_ * sizeof(TileCheck) +
           tiling_.points() * (PointStride(tiling_.x()) + PointStride(tiling_.y())) * sizeof(float);
  }

  void TransformFilters(const Buffers& io) const {
    if (packs_)
      PackFilters(layout_, io.in<float>(1), FiltersOf(io, 0).transformed + TransformedElements());
    for (int64_t g = 0; g < layout_.groups; ++g)
      guard_.FindGains(FiltersOf(io, g).untransformed, FiltersOf(io, g).gains);
    const int64_t tap = layout_.channels * kPanelWidth;
    ParallelForDynamic(layout_.groups * Panels(), tap * tiling_.products(), [&](Share share) {
      for (int64_t index = share.begin; index < share.end; ++index) {
        const auto [group, panel] = std::div(index, Panels());
        const Filters filters = FiltersOf(io, group);
        const float* from = filters.untransformed + panel * layout_.taps * tap;
        for (const FilterPhase& phase : tiling_.phases().first(tiling_.y().phases())) {
          filters.checks[panel * tiling_.y().phases() + phase.index] =
              guard_.CheckFilters(from, phase, filters.gains);
        }
        for (const FilterPhase& phase : tiling_.phases()) {
          float* to = filters.transformed + phase.index * FilterPhaseElements() + panel * tap;
          for (int64_t i = 0; i < tap; i += kPanelWidth) {
            tiling_.transforms().filter.evaluate(tiling_.TapsOf(phase, from + i, tap),
                                                 tiling_.PointsOf(phase, to + i, filter_point_));
          }
        }
      }
    });
  }

  void Run(const Buffers& io) const {
    const Epilogue epilogue = {io.in<float>(2), io.in<float>(3), io.in<float>(4), clamp_};
    const ImageLayout& x = tiling_.x();
    const ImageLayout& y = tiling_.y();
    auto* const patches = reinterpret_cast<float*>(io.scratch + workers_ * BlockBytes());
    for (int64_t g = 0; g < layout_.groups; ++g) {
      const int64_t offset = g * y.channels * y.channel_stride;
      const Group group = {io.in<float>(0) + g * x.channels * x.channel_stride, FiltersOf(io, g),
                           epilogue.From(g * y.channels, offset), io.out<float>(0) + offset};
      // Either this loop has the threads, or those inside a block do.
      ParallelForDynamic(blocks_, workers_ > 1 ? BlockWork() : 0, [&](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) {
          const Interval tiles = {tiling_.tiles() * i / blocks_,
                                  tiling_.tiles() * (i + 1) / blocks_};
          if (tiles.size() == 0) continue;
          RunBlock(group, tiles, io.scratch + share.worker * BlockBytes(),
                   patches + share.worker * tiling_.PatchElements());
        }
      });
    }
  }

  void RunBlock(const Group& group, Interval tiles, std::byte* scratch, float* patches) const {
    auto* const checks = reinterpret_cast<TileCheck*>(scratch);
    const TileBuffer in = BufferAt(reinterpret_cast<float*>(checks + block_), tiling_.x());
    const TileBuffer out = BufferAt(in.first + tiling_.points() * in.point, tiling_.y());
    const auto patch_of = [&](Share share) {
      return patches + share.worker * tiling_.PatchElements();
    };
    const auto tiles_of = [&](Share share) {
      return Interval{tiles.begin + share.begin, tiles.begin + share.end};
    };
    const int64_t tile_work = tiling_.points() * 4;
    ParallelFor(tiles.size(), tile_work * tiling_.x().point_elements(), [&](Share share) {
      const auto check = [&](int64_t tile, const Patch& windows,
                             const TileView<const float>& pixels) {
        guard_.CheckInput(group.x, group.filters.gains, windows, pixels,
                          checks[share.begin + tile]);
      };
      tiling_.ReadInput(group.x, tiles_of(share), in.From(share.begin), patch_of(share), check);
    });
    const int64_t work = std::ssize(tiling_.phases()) * tiles.size() * channels_ * columns_ / 4;
    ParallelForDynamic(tiling_.points(), work, [&](Share share) {
      for (int64_t p = share.begin; p < share.end; ++p)
        Multiply(p, tiles.size(), in, group.filters.transformed, out);
    });
    ParallelFor(tiles.size(), tile_work * tiling_.y().point_elements(), [&](Share share) {
      const auto repair = [&](int64_t tile, const Patch& windows, const FilterPhase& phase,
                              const TileView<float>& results) {
        const int64_t panel = windows.channel / kPanelWidth;
        const TileCheck& check = checks[share.begin + tile];
        const FilterCheck& filters =
            group.filters.checks[panel * tiling_.y().phases() + phase.index];
        if (OutputGuard::Trusts(check, phase, filters)) return;
        guard_.Repair(group.x, windows, check, phase,
                      group.filters.untransformed + windows.channel * layout_.depth(), filters,
                      results);
      };
      tiling_.WriteOutput(out.From(share.begin), tiles_of(share), group.epilogue, group.y,
                          patch_of(share), repair);
    });
  }

  // The phases of X add up to one output. Those of dX each have their own.
  void Multiply(int64_t point, int64_t tiles, const TileBuffer& in, const float* filters,
                const TileBuffer& out) const {
    tiling_.ForEachPhaseAt(point, [&](const FilterPhase& phase) {
      float* const sums = out.At(point, phase);
      if (phase.index == 0 || in.phase != 0)
        in.Prefetch(in.At(point, phase), tiles * channels_ / kPanelWidth, kPanelWidth);
      multiply_({tiles,
                 columns_,
                 {in.At(point, phase), layout_.channels, channels_},
                 filters + point * filter_point_ + phase.index * FilterPhaseElements(),
                 sums,
                 columns_,
                 {.residual = phase.index > 0 && out.phase == 0 ? sums : nullptr}});
    });
  }

  Tiling tiling_;
  OutputGuard guard_;
  FilterLayout layout_;
  bool packs_;  // Whether the filters come unpacked.
  Clamp clamp_;
  int64_t threads_;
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
  return Forward(ConvPass::kForward, conv, points, /*packs=*/false, clamp, cpu.threads).ToKernel();
}

Kernel PrepareWinogradPass(ConvPass pass, const Convolution& conv, int64_t points,
                           const CpuDevice& cpu) {
  if (pass == ConvPass::kFilterGradient) return PrepareWinogradFilterGradient(conv, points, cpu);
  const Kernel kernel =
      Forward(pass, conv, points, /*packs=*/true, Clamp(), cpu.threads).ToKernel();
  if (pass == ConvPass::kForward)
    return Rewired(kernel, {In(0), In(1), Chain::None(), In(2)}, {Out(0)});
  Chain chain;
  // If the stride and the dilation share a factor, some pixels are in no window.
  if (std::ranges::any_of(conv.window.extents,
                          [](const Extent& e) { return PhasesAlong(e) < e.stride; })) {
    chain.Add(PrepareZeros(conv.input().elements() * sizeof(float), cpu), {}, {Out(0)});
  }
  chain.Add(kernel, {In(1), In(0)}, {Out(0)});
  return chain.Finish(kernel.name);
}

}  // namespace doppio::ops
