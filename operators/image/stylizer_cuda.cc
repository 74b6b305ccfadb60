#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/image/stylizer.h"
#include "doppio/operators/image/stylizer_kernels.h"

namespace doppio::ops {

Kernel StylizerPreprocess::Cuda(const Params& params, const CudaDevice&) {
  return {"pixels", [params](const Buffers& io) {
            cuda::UnpackPixels(QueueOf(io), params.planes[0], params.planes.From(2).elements(),
                               io.in<uint8_t>(0), io.in<float>(1), io.in<float>(2),
                               params.noise_size, io.out<float>(0));
          }};
}

Kernel StylizerDeprocess::Cuda(const Shape& planes, const CudaDevice&) {
  return {"pixels", [planes](const Buffers& io) {
            cuda::PackPixels(QueueOf(io), planes[0], planes.From(2).elements(), io.in<float>(0),
                             io.in<float>(1), io.out<uint8_t>(0));
          }};
}

}  // namespace doppio::ops
