#include "doppio/kernels/formula/prepare.h"
#include "doppio/operators/sampling/roi_align.h"
#include "doppio/operators/sampling/sampling.h"
#include "doppio/operators/sampling/upsample.h"

namespace doppio::ops {

Kernel Resize::Cuda(const Params& params, const CudaDevice& gpu) {
  return PrepareResize(params, gpu, [](const AxisResize& pass) {
    return PrepareLoop(formula::ResizeElement{pass}, {pass.outer * pass.out * pass.inner},
                       formula::SamplingFormulas::Cuda());
  });
}

Kernel UpsampleBilinear::Cuda(const Resize::Params& params, const CudaDevice& gpu) {
  return Resize::Cuda(params, gpu);
}

std::optional<Kernel> AlignRegions::Cuda(const RegionAlignment& align, const CudaDevice&) {
  if (align.rotated) return std::nullopt;
  return PrepareLoop(static_cast<const formula::AlignRegionBin&>(align), align.loop(),
                     formula::SamplingFormulas::Cuda());
}

Kernel GridSample::Cuda(const formula::GridSampling& grid, const CudaDevice&) {
  return PrepareLoop(formula::GridSampleElement{grid}, {grid.batch * grid.channels * grid.points},
                     formula::SamplingFormulas::Cuda());
}

}  // namespace doppio::ops
