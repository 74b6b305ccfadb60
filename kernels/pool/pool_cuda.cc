#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/pool/pool_kernels.h"
#include "doppio/kernels/pool/pooling.h"

namespace doppio::ops {
namespace {

cuda::PoolGeometry GeometryOf(const Pooling& pooling) {
  const Window& window = pooling.window;
  const std::array<Extent, 3> e = window.ThreeExtents();
  return {{window.planes(), e, &Extent::in, window.inner()},
          {window.planes(), e, &Extent::out, window.inner()},
          e,
          {cuda::Divider(e[0].stride), cuda::Divider(e[1].stride), cuda::Divider(e[2].stride)},
          pooling.max,
          pooling.count_include_pad};
}

}  // namespace

Kernel PreparePool(const Pooling& pooling, const CudaDevice&) {
  return {"windows",
          [count = pooling.output().elements(), geometry = GeometryOf(pooling)](const Buffers& io) {
            cuda::Pool(QueueOf(io), count, geometry, io.in<float>(0), io.out<float>(0));
          }};
}

Kernel PreparePoolGradient(const Pooling& pooling, const CudaDevice&) {
  return {"collect",
          [count = pooling.input().elements(), geometry = GeometryOf(pooling)](const Buffers& io) {
            cuda::PoolGradient(QueueOf(io), count, geometry, io.in<float>(0), io.in<float>(1),
                               io.in<float>(2), io.out<float>(0));
          }};
}

}  // namespace doppio::ops
