#include "doppio/kernels/formula/prepare.h"
#include "doppio/operators/sampling/resize.h"
#include "doppio/operators/sampling/sampling.h"

namespace doppio::ops {

Kernel Resize::Cuda(const Params& params, const CudaDevice& gpu) {
  return PrepareResize(params, gpu, [](const AxisResize& pass) {
    return PrepareLoop(formula::ResizeElement{pass}, {pass.outer * pass.out * pass.inner},
                       formula::SamplingFormulas::Cuda());
  });
}

Kernel GridSample::Cuda(const formula::GridSampling& grid, const CudaDevice&) {
  return PrepareLoop(formula::GridSampleElement{grid}, {grid.batch * grid.channels * grid.points},
                     formula::SamplingFormulas::Cuda());
}

}  // namespace doppio::ops
