// The taps of a few neighbouring points are listed once, and then serve one channel after another.
#include "doppio/operators/sampling/sampling.h"

namespace doppio::ops {
namespace {

using formula::GridSampling;

constexpr int64_t kTapsPerTile = 1024;

// `first` counts the points of one image.
void SampleGridTile(const GridSampling& grid, const Buffers& io, int64_t image, int64_t first,
                    int64_t count) {
  std::array<GridSampling::Tap, kTapsPerTile> taps;
  std::array<const GridSampling::Tap*, kTapsPerTile> ends;
  GridSampling::Tap* next = taps.data();
  for (int64_t i = 0; i < count; ++i) {
    grid.ForEachTap(io.in<float>(1) + (image * grid.points + first + i) * grid.rank,
                    [&](GridSampling::Tap tap) { *next++ = tap; });
    ends[i] = next;
  }
  for (int64_t plane = image * grid.channels; plane < (image + 1) * grid.channels; ++plane) {
    const float* x = io.in<float>(0) + plane * grid.area();
    float* y = io.out<float>(0) + plane * grid.points + first;
    const GridSampling::Tap* tap = taps.data();
    const auto term = [&](int k) { return tap[k].weight * x[tap[k].offset]; };
    for (int64_t i = 0; i < count; ++i) {
      float sum = 0;
      for (; ends[i] - tap >= 4; tap += 4) sum += term(0) + term(1) + (term(2) + term(3));
      for (; tap != ends[i]; ++tap) sum += term(0);
      y[i] = sum;
    }
  }
}

}  // namespace

Kernel GridSample::Cpu(const GridSampling& grid, const CpuDevice&) {
  const int64_t tile = kTapsPerTile / grid.taps();
  const int64_t tiles = internal::CeilDiv(grid.points, tile);
  const int64_t work = std::min(tile, grid.points) * grid.taps() * (grid.channels + 8);
  return {"tiles", [=](const Buffers& io) {
            ParallelForDynamic(grid.batch * tiles, work, [&](Share share) {
              for (int64_t i = share.begin; i < share.end; ++i) {
                const int64_t first = i % tiles * tile;
                SampleGridTile(grid, io, i / tiles, first, std::min(tile, grid.points - first));
              }
            });
          }};
}

}  // namespace doppio::ops
