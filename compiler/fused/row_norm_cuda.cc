#include "doppio/compiler/fused/row_norm.h"
#include "doppio/compiler/fused/row_norm_kernels.h"
#include "doppio/kernels/cuda/host.h"

namespace doppio::ops {

Kernel RowNorm::Cuda(const Params& params, const CudaDevice& gpu) {
  Kernel norm = {"rows", [rows = params.rows](const Buffers& io) {
                   cuda::NormalizeRows(
                       QueueOf(io),
                       {rows.count, rows.length, rows.epsilon, rows.centered, io.in<float>(kX),
                        io.in<float>(kScale), io.in<float>(kShift), io.out<float>(0)});
                 }};
  if (!params.afterwards) return norm;
  return FollowedBy(norm, ElementwiseChain::Cuda(*params.afterwards, gpu), params);
}

}  // namespace doppio::ops
