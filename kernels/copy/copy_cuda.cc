#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/copy/copy_kernels.h"
#include "doppio/kernels/copy/rearrange.h"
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

// Neighbouring threads write neighbouring elements.
Kernel PrepareRearrangement(const Rearrangement& copy, const CudaDevice&) {
  return {"strided", [copy, indexer = IndexerOf(copy.axes)](const Buffers& io) {
            const auto bytes = static_cast<int64_t>(SizeOf(copy.dtype));
            cuda::CopyStrided(QueueOf(io), copy.elements(), indexer, bytes,
                              io.in<std::byte>(0) + copy.from * bytes,
                              io.out<std::byte>(0) + copy.to * bytes);
          }};
}

}  // namespace doppio::ops
