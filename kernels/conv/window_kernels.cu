#include "doppio/kernels/conv/window_kernels.h"
#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/gemm/epilogue.cuh"

namespace doppio::ops::cuda {
namespace {

// Relates the pixels of X to those of Y. A thread takes all the taps of a window, so that it finds
// its coordinates only once.
class TapWalker {
 public:
  static constexpr int64_t kPadding = -1;

  explicit TapWalker(const ConvWindows& windows)
      : e_(windows.extents),
        input_(windows.images, e_, &Extent::in, 1),
        output_(windows.images, e_, &Extent::out, 1) {}

  constexpr int64_t input_pixels() const { return input_.elements(); }
  constexpr int64_t output_pixels() const { return output_.elements(); }

  // Calls `visit(tap, pixel of X or kPadding)` for the window of a pixel of Y.
  template <class Visit>
  __device__ __forceinline__ void ForEachInput(int64_t pixel, const Visit& visit) const {
    const ImageIndexer::Point out = output_.At(pixel);
    ForEachTap([&](int64_t tap, int64_t d, int64_t h, int64_t w) {
      const ImageIndexer::Point in = {out.plane, out.d * e_[0].stride + d, out.h * e_[1].stride + h,
                                      out.w * e_[2].stride + w};
      visit(tap, input_.Contains(in) ? input_.Offset(in) : kPadding);
    });
  }

  // Calls `visit(tap, pixel of Y)` for each window that covers a pixel of X.
  template <class Visit>
  __device__ __forceinline__ void ForEachOutput(int64_t pixel, const Visit& visit) const {
    const ImageIndexer::Point in = input_.At(pixel);
    ForEachTap([&](int64_t tap, int64_t d, int64_t h, int64_t w) {
      const ImageIndexer::Point out = {in.plane, Steps(in.d - d, strides_[0]),
                                       Steps(in.h - h, strides_[1]), Steps(in.w - w, strides_[2])};
      if (output_.Contains(out)) visit(tap, output_.Offset(out));
    });
  }

 private:
  // Calls `visit(tap, d, h, w)` with the coordinates in X of each tap of the first window.
  template <class Visit>
  __device__ __forceinline__ void ForEachTap(const Visit& visit) const {
    int64_t tap = 0;
    for (int64_t d = 0; d < e_[0].span(); d += e_[0].dilation) {
      for (int64_t h = 0; h < e_[1].span(); h += e_[1].dilation) {
        for (int64_t w = 0; w < e_[2].span(); w += e_[2].dilation)
          visit(tap++, d - e_[0].pad_begin, h - e_[1].pad_begin, w - e_[2].pad_begin);
      }
    }
  }

  // The strides that make up `distance`, or -1 if no whole number of them does.
  __device__ static int64_t Steps(int64_t distance, const Divider& stride) {
    if (distance < 0) return -1;
    const Divider::Result steps = stride.Divide(distance);
    return steps.remainder == 0 ? steps.quotient : -1;
  }

  std::array<Extent, 3> e_;
  ImageIndexer input_;
  ImageIndexer output_;
  std::array<Divider, 3> strides_ = {Divider(e_[0].stride), Divider(e_[1].stride),
                                     Divider(e_[2].stride)};
};

// A block of the depthwise kernel takes one cache line of channels from each of some pixels.
constexpr int kTileChannels = 32;
constexpr int kTilePacks = kTileChannels / kPackSize<float>;
constexpr int kTilePixels = kBlockSize / kTilePacks;

__global__ void __launch_bounds__(kBlockSize, kMinBlocksPerSm)
    DepthwiseKernel(const __grid_constant__ TapWalker walker, int64_t channels, int taps,
                    const float* x, AnyFloatInput w, EpilogueArgs epilogue, float* y,
                    int64_t other_channels) {
  // The tile's filters as [taps, channels], so that a thread reads a pack of them at once.
  const int64_t first = int64_t{blockIdx.y} * kTileChannels;
  for (int i = ThreadInBlock(); i < taps * kTileChannels; i += kBlockSize) {
    const int64_t filter = first + i % kTileChannels;
    SharedArray<float>()[i] =
        filter < channels ? Read<float>(w, filter * taps + i / kTileChannels) : 0;
  }
  __syncthreads();

  const int pack = ThreadInBlock() % kTilePacks;
  const int64_t channel = first + int64_t{pack} * kPackSize<float>;
  const auto own = PackRange<float>::From(channel, channels - channel);
  if (own.count == 0) return;
  GridStrideLoop(walker.output_pixels() * kTilePacks, [&](int64_t i) {
    const int64_t pixel = i / kTilePacks;
    auto sums = Pack<float>::Filled(0);
    walker.ForEachInput(pixel, [&](int64_t tap, int64_t input) {
      if (input == TapWalker::kPadding) return;
      const Pack<float> inputs = own.Load(x + input * channels);
      const Pack<float> weights = SharedArray<Pack<float>>()[tap * kTilePacks + pack];
      sums = VisitStorage<float>(w.storage, [&]<class S>(S) {
        return Pack<float>::Of(
            [&](int e) { return fmaf(Widen(Narrow<S>(inputs[e])), weights[e], sums[e]); });
      });
    });
    own.Store(AfterEpilogue(sums, epilogue, {pixel * channels + channel, own.count},
                            [&](const float* array) { return own.Load(array); }),
              y + pixel * (channels + other_channels));
  });
}

}  // namespace

void CopyShifted(const Queue& queue, const ImageIndexer& source, const float* from,
                 const std::array<int64_t, 3>& shift, const ImageIndexer& target, float* to) {
  ForEach(queue, target.elements(), [=] __device__(int64_t i) {
    ImageIndexer::Point point = target.At(i);
    point.d -= shift[0];
    point.h -= shift[1];
    point.w -= shift[2];
    to[i] = source.Contains(point) ? from[source.Offset(point)] : 0;
  });
}

void CopyWindows(const Queue& queue, const ConvWindows& windows, Interval rows, const float* x,
                 const AnyFloatOutput& slab) {
  const TapWalker walker(windows);
  const int64_t taps = windows.taps();
  const int64_t channels = windows.channels;
  if (!windows.channels_last) {
    const Divider by_rows(rows.size());
    ForEach(queue, windows.groups * channels * rows.size(), [=] __device__(int64_t i) {
      const Divider::Result place = by_rows.Divide(i);
      const float* plane = x + place.quotient * walker.input_pixels();
      walker.ForEachInput(rows.begin + place.remainder, [&](int64_t tap, int64_t input) {
        Write(input == TapWalker::kPadding ? 0 : plane[input], slab,
              (place.quotient * taps + tap) * rows.size() + place.remainder);
      });
    });
    return;
  }
  const Divider by_packs(CeilDiv(channels, kPackSize<float>));
  const Divider by_groups(windows.groups);
  ForEach(queue, rows.size() * windows.groups * by_packs.divisor(), [=] __device__(int64_t i) {
    const Divider::Result pack = by_packs.Divide(i);
    const Divider::Result group = by_groups.Divide(pack.quotient);
    const int64_t channel = pack.remainder * kPackSize<float>;
    const auto own =
        PackRange<float>::From(group.remainder * channels + channel, channels - channel);
    walker.ForEachInput(rows.begin + group.quotient, [&](int64_t tap, int64_t input) {
      Write(input == TapWalker::kPadding ? Pack<float>::Filled(0)
                                         : own.Load(x + input * by_groups.divisor() * channels),
            slab, PackRange<float>{(pack.quotient * taps + tap) * channels + channel, own.count});
    });
  });
}

// Each element of X collects its own terms, so there are no atomics.
void AddWindows(const Queue& queue, const ConvWindows& windows, Interval rows, const float* slab,
                Interval pixels, float* x) {
  const TapWalker walker(windows);
  const bool last = windows.channels_last;
  const int64_t taps = windows.taps();
  const int64_t all_channels = windows.groups * windows.channels;
  const int64_t row_stride = last ? all_channels * taps : 1;
  const int64_t tap_stride = last ? windows.channels : rows.size();
  const Divider by_inner(last ? all_channels : pixels.size());
  const Divider by_channels(windows.channels);
  ForEach(queue, pixels.size() * all_channels, [=] __device__(int64_t i) {
    const Divider::Result place = by_inner.Divide(i);
    const int64_t pixel = pixels.begin + (last ? place.quotient : place.remainder);
    const int64_t channel = last ? place.remainder : place.quotient;
    const Divider::Result group = by_channels.Divide(channel);
    const float* terms = slab + (last ? group.quotient * taps * tap_stride + group.remainder
                                      : channel * taps * tap_stride);
    float sum = 0;
    walker.ForEachOutput(pixel, [&](int64_t tap, int64_t row) {
      if (row >= rows.begin && row < rows.end)
        sum += terms[(row - rows.begin) * row_stride + tap * tap_stride];
    });
    x[last ? pixel * all_channels + channel : channel * walker.input_pixels() + pixel] += sum;
  });
}

void DepthwiseConv(const Queue& queue, const ConvWindows& windows, const float* x,
                   const AnyFloatInput& w, const EpilogueArgs& epilogue, float* y,
                   int64_t other_channels) {
  const TapWalker walker(windows);
  const auto taps = static_cast<int>(windows.taps());
  const Grid grid = {.blocks = CeilDiv(walker.output_pixels(), kTilePixels),
                     .shared_bytes = sizeof(float) * taps * kTileChannels,
                     .height = static_cast<int>(CeilDiv(windows.groups, kTileChannels))};
  Launch(queue, grid, DepthwiseKernel, walker, windows.groups, taps, x, w, epilogue, y,
         other_channels);
}

}  // namespace doppio::ops::cuda
