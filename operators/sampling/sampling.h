// GridSample and AffineGrid.
#pragma once

#include "doppio/operators/recipe.h"
#include "doppio/operators/sampling/sampling_loops.h"

namespace doppio::ops {

struct GridSample {
  static constexpr std::string_view kName = "GridSample";
  static constexpr std::string_view kDoc = "Interpolates images at the points of a grid.";
  std::string mode = "linear";
  std::string padding_mode = "zeros";
  bool align_corners = false;

  void Describe(Schema& op);
  formula::GridSampling Infer(Specs& io) const;
  static double Flops(const formula::GridSampling& grid) {
    return PerElement(2 * grid.taps(), {grid.batch, grid.channels, grid.points});
  }
  static Kernel Cpu(const formula::GridSampling& grid, const CpuDevice&);
  static Kernel Cuda(const formula::GridSampling& grid, const CudaDevice&);
};

struct AffineGrid : Composed {
  static constexpr std::string_view kName = "AffineGrid";
  static constexpr std::string_view kDoc =
      "The grid with which GridSample applies an affine map to each image.";
  bool align_corners = false;

  void Describe(Schema& op);
  Recipe Infer(Specs& io) const;
};

}  // namespace doppio::ops
