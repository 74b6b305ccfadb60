#include "doppio/kernels/formula/prepare.h"
#include "doppio/operators/sampling/resize.h"
#include "doppio/operators/sampling/sampling_loops.h"

namespace doppio::ops {

Kernel Resize::Cuda(const Params& params, const CudaDevice& gpu) {
  return PrepareResize(params, gpu, [](const AxisResize& pass) {
    return PrepareLoop(formula::ResizeElement{pass}, {pass.outer * pass.out * pass.inner},
                       formula::SamplingFormulas::Cuda());
  });
}

}  // namespace doppio::ops
