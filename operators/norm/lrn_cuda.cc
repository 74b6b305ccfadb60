#include "doppio/kernels/compose/toolkit_for.h"
#include "doppio/operators/norm/lrn.h"

namespace doppio::ops {

Kernel LRN::Cuda(const Params& params, const CudaDevice&) {
  const formula::LrnElement body = {cuda::Divider(params.x.channels),
                                    cuda::Divider(params.x.inner),
                                    params.reach,
                                    params.weight,
                                    params.beta,
                                    params.bias};
  return PrepareLoop(body, {params.x.elements()}, formula::NormFormulas::Cuda());
}

Kernel LRNGradient::Cuda(const LRN::Params& params, const CudaDevice& gpu) {
  return Prepare(params, LRN::Cuda(params, gpu), ToolkitFor(gpu, formula::NormFormulas()));
}

}  // namespace doppio::ops
