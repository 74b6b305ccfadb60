// Depthwise integer convolution. Its filters are int32 [taps, channels padded to panels], less
// their zero points.
#include "doppio/kernels/conv/direct.h"
#include "doppio/kernels/conv/integer_kernels.h"
#include "doppio/kernels/gemm/integer_epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "doppio/kernels/conv/integer_depthwise_cpu.cc"
#include <hwy/foreach_target.h>

#include "doppio/kernels/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace doppio::ops::HWY_NAMESPACE {

// Writes the sums of `channels` for some pixels. `windows` has a pointer into X for each tap of
// each.
HWY_FLATTEN void SumWindows(std::span<const uint8_t* const> windows, int64_t taps,
                            Interval channels, const int32_t* filters, int64_t filter_stride,
                            int32_t* sums) {
  constexpr int64_t kStep = kLanes<int32_t>;
  for (size_t first = 0; first < windows.size(); first += taps, sums += kMaxNr) {
    const auto sum = [&](auto... lanes) HWY_ATTR {
      std::array<Vec<int32_t>, sizeof...(lanes)> totals;
      DOPPIO_UNROLL
      for (Vec<int32_t>& total : totals) total = Splat(0);
      const int32_t* w = filters;
      for (const uint8_t* const x : windows.subspan(first, taps)) {
        size_t i = 0;
        ((totals[i] = Add(totals[i],
                          MulShort(LoadBytes(lanes, x), FullLanes<int32_t>{lanes.index}.Load(w))),
          ++i),
         ...);
        w += filter_stride;
      }
      size_t i = 0;
      (FullLanes<int32_t>{lanes.index - channels.begin}.Store(totals[i++], sums), ...);
    };
    int64_t c = channels.begin;
    for (; c + 4 * kStep <= channels.end; c += 4 * kStep) {
      using L = FullLanes<int32_t>;
      sum(L{c}, L{c + kStep}, L{c + 2 * kStep}, L{c + 3 * kStep});
    }
    ForEachVector<int32_t>(c, channels.end, sum);
  }
}

auto ChooseSumWindows() { return &SumWindows; }

}  // namespace doppio::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio::ops {
namespace {

HWY_EXPORT(ChooseSumWindows);

class IntegerDepthwise {
 public:
  IntegerDepthwise(const Convolution& conv, const Requantization& how, const IntegerConfig& config)
      : epilogue_(how),
        extents_(conv.window.ThreeExtents()),
        channels_(conv.filters),
        taps_(conv.depth()),
        pixels_(conv.output().outer),
        panel_bytes_(config.PanelBytes(taps_)),
        padding_bytes_(internal::AlignUp(channels_)),
        worker_bytes_(internal::AlignUp(kPixels * taps_ * sizeof(const uint8_t*))),
        sum_windows_(HWY_DYNAMIC_DISPATCH(ChooseSumWindows)()) {}

  size_t ScratchBytes(int threads) const { return padding_bytes_ + threads * worker_bytes_; }

  void operator()(const Buffers& io) const {
    std::fill_n(io.scratch, channels_, std::byte{epilogue_.ZeroPointOfA(io)});
    ParallelForDynamic(pixels_, channels_ * (taps_ + 8) / 4, [&](Share share) {
      std::byte* const scratch = io.scratch + padding_bytes_ + share.worker * worker_bytes_;
      for (int64_t first = share.begin; first < share.end; first += kPixels) {
        Convolve(io, {first, std::min(first + kPixels, share.end)},
                 reinterpret_cast<const uint8_t**>(scratch));
      }
    });
  }

 private:
  static constexpr int64_t kPixels = 32;

  void Convolve(const Buffers& io, Interval pixels, const uint8_t** windows) const {
    const auto* const x = io.in<uint8_t>(IntegerInput::kA);
    const auto* const padding = reinterpret_cast<const uint8_t*>(io.scratch);
    const uint8_t** end = windows;
    WindowWalk window(extents_, pixels.begin);
    for (int64_t i = 0; i < pixels.size(); ++i, window.Advance())
      window.ForEachTap([&](int64_t at) { *end++ = at < 0 ? padding : x + at * channels_; });

    const auto* const panels = io.in<std::byte>(IntegerInput::kPacked);
    const auto* filters =
        reinterpret_cast<const int32_t*>(panels + PanelsOf(channels_) * panel_bytes_);
    alignas(64) std::array<int32_t, kPixels * kMaxNr> sums;
    for (int64_t first = 0; first < channels_; first += kMaxNr) {
      const int64_t count = std::min(kMaxNr, channels_ - first);
      sum_windows_({windows, end}, taps_, {first, first + count}, filters, PadToPanels(channels_),
                   sums.data());
      epilogue_.Store(io,
                      epilogue_.TermsOf(io, panels + first / kPanelWidth * panel_bytes_,
                                        panel_bytes_, first, count),
                      {sums.data(), pixels.size(), pixels.begin * channels_ + first, channels_});
    }
  }

  IntegerEpilogue epilogue_;
  std::array<Extent, 3> extents_;
  int64_t channels_;
  int64_t taps_;
  int64_t pixels_;
  int64_t panel_bytes_;
  size_t padding_bytes_;  // One pixel of X's zero point, which stands for all of the padding.
  size_t worker_bytes_;
  decltype(HWY_STATIC_DISPATCH(ChooseSumWindows)()) sum_windows_;
};

}  // namespace

int64_t IntegerDepthwiseBytes(const Convolution& conv) {
  return conv.depth() * PadToPanels(conv.filters) * int64_t{sizeof(int32_t)};
}

void PackIntegerDepthwise(const Convolution& conv, const IntegerConfig& config, std::byte* packed) {
  const int64_t taps = conv.depth();
  const int64_t panel_bytes = config.PanelBytes(taps);
  auto* to = reinterpret_cast<int32_t*>(packed + PanelsOf(conv.filters) * panel_bytes);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t c = 0; c < PadToPanels(conv.filters); ++c)
      *to++ = PanelAt(packed, c / kPanelWidth * panel_bytes).Centered(tap, c % kPanelWidth);
  }
}

Kernel PrepareIntegerDepthwise(const Convolution& conv, const Requantization& how,
                               const CpuDevice& cpu, const IntegerConfig& config) {
  const IntegerDepthwise depthwise(conv, how, config);
  return {.name = "depthwise",
          .run = depthwise,
          .scratch_bytes = depthwise.ScratchBytes(cpu.threads),
          .operand_type = DType::kInt8};
}

}  // namespace doppio::ops
#endif
