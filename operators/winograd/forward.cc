// A block of tiles goes from the input's transform, through one product for each point, to the
// output's transform while it is in the cache.
#include "doppio/operators/winograd/tiling.h"
#include "doppio/operators/winograd/winograd.h"

namespace doppio::ops {
namespace {

using internal::CeilDiv;

class Forward {
 public:
  Forward(const Convolution& conv, int64_t points, const WinogradFilters& filters, Clamp clamp,
          int threads)
      : tiling_(conv, points),
        filters_(filters),
        kernel_side_(conv.window.extents[0].kernel),
        clamp_(clamp),
        channels_(InWholeStrips(tiling_.x().channels)),
        columns_(InWholeStrips(tiling_.y().channels)),
        filter_point_(Staggered(columns_ * tiling_.x().channels)) {
    // Threads that have their own tiles each read all the filters, but exchange nothing.
    const int64_t tiles = tiling_.BlockTiles(1);
    const bool fit = threads * tiles * tiling_.TileElements() <= 2 * kMaxBlockElements;
    workers_ = fit && tiling_.tiles() >= threads * tiles / 3 ? threads : 1;
    const int64_t own = CeilDiv(tiling_.tiles(), workers_);
    block_ = CeilDiv(own, CeilDiv(own, tiles));
  }

  Kernel ToKernel() const {
    const int64_t packing = filters_.plain ? filters_.layout.packed_elements() : 0;
    return {tiling_.name(), [*this](const Buffers& io) { Run(io); },
            std::max(workers_ * BlockElements(), packing) * sizeof(float),
            Kernel::Packing{
                1, filters_.layout.groups * tiling_.points() * filter_point_ * sizeof(float),
                [*this](const Buffers& io) { TransformFilters(io); }}};
  }

 private:
  struct Group {
    const float* x;
    const float* filters;
    Epilogue epilogue;
    float* y;
  };

  Spectra SpectraAt(float* first, int64_t width) const {
    return {first, Staggered(block_ * width), width, kStrip};
  }
  int64_t BlockElements() const {
    return tiling_.points() * (Staggered(block_ * channels_) + Staggered(block_ * columns_));
  }

  // To [groups, points, strips, channels, kStrip].
  void TransformFilters(const Buffers& io) const {
    const FilterLayout& layout = filters_.layout;
    auto* const scratch = reinterpret_cast<float*>(io.scratch);
    if (filters_.plain) PackFilters(layout, io.in<float>(1), scratch);
    const float* packed = filters_.plain ? scratch : io.in<float>(1);
    const int64_t strips = columns_ / kStrip;
    const int64_t tap = layout.channels * kStrip;
    ParallelFor(layout.groups * strips, tap * tiling_.points(), [&](Share share) {
      for (int64_t strip = share.begin; strip < share.end; ++strip) {
        const float* from = packed + strip * layout.taps * tap;
        float* to = reinterpret_cast<float*>(io.packed) +
                    strip / strips * tiling_.points() * filter_point_ + strip % strips * tap;
        for (int64_t i = 0; i < tap; i += kStrip) {
          tiling_.transforms().filter.evaluate({from + i, kernel_side_ * tap, tap},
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
      const Group group = {
          io.in<float>(0) + g * x.channels * x.channel_stride,
          reinterpret_cast<const float*>(io.packed) + g * tiling_.points() * filter_point_,
          epilogue.From(g * y.channels, offset), io.out<float>(0) + offset};
      ParallelFor(workers_, internal::kElementsPerThread, [&](Share share) {
        float* scratch = reinterpret_cast<float*>(io.scratch) + share.worker * BlockElements();
        const int64_t end = tiling_.tiles() * share.end / workers_;
        for (int64_t first = tiling_.tiles() * share.begin / workers_; first < end;
             first += block_) {
          RunBlock(group, first, std::min(block_, end - first), scratch);
        }
      });
    }
  }

  void RunBlock(const Group& group, int64_t first, int64_t tiles, float* scratch) const {
    const Spectra in = SpectraAt(scratch, channels_);
    const Spectra out = SpectraAt(scratch + tiling_.points() * in.point, columns_);
    const int64_t shared = workers_ == 1 ? 1 : 0;  // Work of no size stays on its thread.
    ParallelFor(tiles, shared * tiling_.points() * channels_ * 4, [&](Share share) {
      tiling_.ReadInput(group.x, {first + share.begin, first + share.end}, in.From(share.begin));
    });
    ParallelFor(tiling_.points(), shared * tiles * channels_ * columns_, [&](Share share) {
      for (int64_t p = share.begin; p < share.end; ++p) {
        multiply_({tiles,
                   columns_,
                   {in.first + p * in.point, tiling_.x().channels, channels_},
                   group.filters + p * filter_point_,
                   out.first + p * out.point,
                   columns_});
      }
    });
    ParallelFor(tiles, shared * tiling_.points() * columns_ * 4, [&](Share share) {
      tiling_.WriteOutput(out.From(share.begin), {first + share.begin, first + share.end},
                          group.epilogue, group.y);
    });
  }

  Tiling tiling_;
  WinogradFilters filters_;
  int64_t kernel_side_;
  Clamp clamp_;
  // In whole strips.
  int64_t channels_;
  int64_t columns_;
  int64_t filter_point_;
  // Those that have blocks of their own.
  int64_t workers_;
  int64_t block_;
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
