#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/cuda/host.h"

namespace doppio::ops {

Kernel PrepareZeros(size_t bytes, const CudaDevice&) {
  return {"zeros", [bytes](const Buffers& io) {
            if (bytes == 0) return;
            internal::Check(cudaMemsetAsync(io.outputs[0], 0, bytes, QueueOf(io).stream),
                            "cudaMemsetAsync");
          }};
}

Kernel PrepareCopy(size_t bytes, const CudaDevice&) {
  return {"copy", [bytes](const Buffers& io) {
            if (bytes == 0 || io.inputs[0] == io.outputs[0]) return;
            internal::Check(cudaMemcpyAsync(io.outputs[0], io.inputs[0], bytes,
                                            cudaMemcpyDeviceToDevice, QueueOf(io).stream),
                            "cudaMemcpyAsync");
          }};
}

}  // namespace doppio::ops
