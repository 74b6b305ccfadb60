// RoIAlign, for upright and for rotated regions, and its gradient.
#pragma once

#include "doppio/kernels/formula/loop.h"
#include "doppio/operators/checks.h"
#include "doppio/operators/order.h"
#include "doppio/operators/sampling/sampling_loops.h"

namespace doppio::ops {

struct RegionAlignment : formula::AlignRegionBin {
  int64_t regions;
  bool rotated;

  Shape y() const {
    return channels_last ? Shape{regions, pooled_h, pooled_w, channels}
                         : Shape{regions, channels, pooled_h, pooled_w};
  }
  [[noreturn]] void FailAt(int64_t region) const {
    Fail("RoI {} must be in one of the {} images, finite, and not far larger than an image", region,
         batch);
  }
  // For AlignRegionBin, which does not rotate.
  Loop loop() const {
    return {regions * calls_per_region(), 4 * kChannelsAtOnce,
            [*this](int64_t, int64_t region) { FailAt(region); }};
  }
};

struct RoIAlignArgs {
  explicit RoIAlignArgs(bool rotated) : rotated(rotated) {}

  bool rotated;
  int64_t pooled_h = 1;
  int64_t pooled_w = 1;
  int64_t sampling_ratio = -1;
  float spatial_scale = 1;
  bool aligned = false;
  std::string mode = "avg";
  Order order;

  void DescribeInputs(Schema& op, bool shape_only) const;
  void DescribeArgs(Schema& op);
  // The inputs start with X and the RoIs.
  RegionAlignment Resolve(const Specs& io, const InputSpec& batch_indices) const;
  // Where the values decide the number of samples, this counts one.
  static double Flops(const RegionAlignment& align) {
    const int64_t samples = std::max<int64_t>(align.sampling_ratio * align.sampling_ratio, 1);
    return PerElement(8 * static_cast<double>(samples), align.y());
  }
};

struct AlignRegions : RoIAlignArgs {
  using RoIAlignArgs::RoIAlignArgs;

  void Describe(Schema& op);
  RegionAlignment Infer(Specs& io) const;
  static Kernel Cpu(const RegionAlignment& align, const CpuDevice&);
  static std::optional<Kernel> Cuda(const RegionAlignment& align, const CudaDevice&);
  void Gradient(Backward& g) const;
};

struct AlignRegionsGradient : RoIAlignArgs {
  using RoIAlignArgs::RoIAlignArgs;

  void Describe(Schema& op);
  RegionAlignment Infer(Specs& io) const;
  static Kernel Cpu(const RegionAlignment& align, const CpuDevice&);
};

using RoIAlign = Named<"RoIAlign", With<AlignRegions, false>,
                       "Cuts regions of images into bins, and pools bilinear samples of each bin.">;
using RoIAlignRotated = Named<"RoIAlignRotated", With<AlignRegions, true>,
                              "RoIAlign for regions that are rotated around their centres.">;
using RoIAlignGradient = Named<"RoIAlignGradient", With<AlignRegionsGradient, false>,
                               "Spreads each bin's gradient over the pixels that it sampled.">;
using RoIAlignRotatedGradient =
    Named<"RoIAlignRotatedGradient", With<AlignRegionsGradient, true>,
          "Spreads each rotated bin's gradient over the pixels that it sampled.">;

}  // namespace doppio::ops
