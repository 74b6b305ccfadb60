// A block of tiles goes from the input's transform, through one product for each point, to the
// output's transform while it is in the cache.
#include "doppio/operators/winograd/output_guard.h"
#include "doppio/operators/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

class Forward {
 public:
  Forward(const Convolution& conv, int64_t points, const WinogradFilters& filters, Clamp clamp,
          int threads)
      : tiling_(conv, points),
        guard_(tiling_),
        filters_(filters),
        clamp_(clamp),
        channels_(InWholeStrips(tiling_.x().channels)),
        columns_(InWholeStrips(tiling_.y().channels)),
        filter_point_(Staggered(columns_ * tiling_.x().channels)) {
    // Threads that have their own tiles each read all the filters, but exchange nothing.
    const int64_t tiles = tiling_.BlockTiles(1);
    const bool fit = threads * tiles * tiling_.TileElements() <= 2 * kMaxBlockElements;
    workers_ = fit && tiling_.tiles() >= threads * tiles / 3 ? threads : 1;
    blocks_ = workers_ * CeilDiv(tiling_.tiles(), workers_ * tiles);
    block_ = CeilDiv(tiling_.tiles(), blocks_);
  }

  Kernel ToKernel() const {
    const int64_t plain = filters_.plain ? filters_.layout.packed_elements() : 0;
    return {tiling_.name(), [*this](const Buffers& io) { Run(io); }, workers_ * BlockBytes(),
            Kernel::Packing{1, CheckBytes() + (TransformedElements() + plain) * sizeof(float),
                            [*this](const Buffers& io) { TransformFilters(io); }}};
  }

 private:
  // The parts of Buffers::packed. The guard needs the untransformed filters too.
  struct Filters {
    FilterCheck* checks;  // One for each strip.
    float* gains;
    float* transformed;  // [groups, points, strips, channels, kStrip]
    const float* untransformed;
  };

  struct Group {
    const float* x;
    Filters filters;
    Epilogue epilogue;
    float* y;
  };

  int64_t Strips() const { return columns_ / kStrip; }
  size_t CheckBytes() const {
    return filters_.layout.groups * (Strips() * sizeof(FilterCheck) + channels_ * sizeof(float));
  }
  int64_t TransformedElements() const {
    return filters_.layout.groups * tiling_.points() * filter_point_;
  }
  Filters FiltersOf(const Buffers& io, int64_t group) const {
    auto* const transformed = reinterpret_cast<float*>(io.packed + CheckBytes());
    const float* untransformed =
        filters_.plain ? transformed + TransformedElements() : io.in<float>(1);
    return {reinterpret_cast<FilterCheck*>(io.packed) + group * Strips(),
            transformed - (filters_.layout.groups - group) * channels_,
            transformed + group * tiling_.points() * filter_point_,
            untransformed + group * filters_.layout.packed_group()};
  }

  Spectra SpectraAt(float* first, int64_t width) const {
    return {first, Staggered(block_ * width), width, kStrip};
  }
  // In the elements that ParallelFor counts.
  int64_t BlockWork() const { return block_ * tiling_.points() * channels_ * Strips(); }
  size_t BlockBytes() const {
    return block_ * sizeof(TileCheck) +
           tiling_.points() * (Staggered(block_ * channels_) + Staggered(block_ * columns_)) *
               sizeof(float);
  }

  void TransformFilters(const Buffers& io) const {
    const FilterLayout& layout = filters_.layout;
    if (filters_.plain)
      PackFilters(layout, io.in<float>(1), FiltersOf(io, 0).transformed + TransformedElements());
    for (int64_t g = 0; g < layout.groups; ++g)
      guard_.FindGains(FiltersOf(io, g).untransformed, FiltersOf(io, g).gains);
    const int64_t tap = layout.channels * kStrip;
    ParallelForDynamic(layout.groups * Strips(), tap * tiling_.points(), [&](Share share) {
      for (int64_t index = share.begin; index < share.end; ++index) {
        const auto [group, strip] = std::div(index, Strips());
        const Filters filters = FiltersOf(io, group);
        const float* from = filters.untransformed + strip * layout.taps * tap;
        float* to = filters.transformed + strip * tap;
        filters.checks[strip] = guard_.CheckFilters(from, filters.gains);
        for (int64_t i = 0; i < tap; i += kStrip) {
          tiling_.transforms().filter.evaluate({from + i, tiling_.kernel() * tap, tap},
                                               tiling_.GridAt(to + i, filter_point_));
        }
      }
    });
  }

  void Run(const Buffers& io) const {
    const Epilogue epilogue = {io.in<float>(2), io.in<float>(3), io.in<float>(4), clamp_};
    const Planes& x = tiling_.x();
    const Planes& y = tiling_.y();
    for (int64_t g = 0; g < filters_.layout.groups; ++g) {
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
    const Spectra in = SpectraAt(reinterpret_cast<float*>(checks + block_), channels_);
    const Spectra out = SpectraAt(in.first + tiling_.points() * in.point, columns_);
    const auto tiles_of = [&](Share share) {
      return Interval{tiles.begin + share.begin, tiles.begin + share.end};
    };
    ParallelFor(tiles.size(), tiling_.points() * channels_ * 4, [&](Share share) {
      tiling_.ReadInput(
          group.x, tiles_of(share), in.From(share.begin),
          [&](int64_t tile, const Patch& patch, const StripGrid<const float>& values) {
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
      tiling_.WriteOutput(
          out.From(share.begin), tiles_of(share), group.epilogue, group.y,
          [&](int64_t tile, const Patch& patch, const StripGrid<float>& results) {
            guard_.Repair(group.x, patch, checks[share.begin + tile],
                          group.filters.untransformed + patch.channel * filters_.layout.depth(),
                          group.filters.checks[patch.channel / kStrip], results);
          });
    });
  }

  Tiling tiling_;
  OutputGuard guard_;
  WinogradFilters filters_;
  Clamp clamp_;
  // In whole strips.
  int64_t channels_;
  int64_t columns_;
  int64_t filter_point_;
  // Those that have blocks of their own.
  int64_t workers_;
  int64_t blocks_;
  int64_t block_;  // The most tiles in one.
  MultiplyFunction multiply_ = ChooseMultiply();
};

}  // namespace

Kernel PrepareWinograd(const Convolution& conv, int64_t points, const WinogradFilters& filters,
                       Clamp clamp, const CpuDevice& cpu) {
  Kernel kernel = Forward(conv, points, filters, clamp, cpu.threads).ToKernel();
  kernel.saved_flops = Tiling(conv, points).SavedFlops(conv);
  return kernel;
}

}  // namespace doppio::ops
