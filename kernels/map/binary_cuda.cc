#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/map/binary.h"
#include "doppio/kernels/map/binary_kernels.h"

namespace doppio::ops {

Kernel PrepareBinary(Arithmetic arithmetic, const Broadcast& shapes, const CudaDevice&) {
  const int64_t count = shapes.c.elements();
  const cuda::Indexer indexer = IndexerOf(shapes.c, shapes.a, shapes.b);
  const bool same = shapes.a.elements() == count && shapes.b.elements() == count;
  return kNumbers.Visit(shapes.dtype, [&]<class T>(T) {
    Kernel kernel = {same ? "elementwise" : "broadcast", [=](const Buffers& io) {
                       cuda::BinaryKernels<T>::Run(QueueOf(io), arithmetic, count, indexer,
                                                   io.in<T>(0), io.in<T>(1), io.out<T>(0));
                     }};
    if (arithmetic == Arithmetic::kDiv && std::is_integral_v<T>) {
      kernel.gpu.explain = [](int64_t, const internal::FaultValues&) { FailDivisionByZero(); };
    }
    return kernel;
  });
}

}  // namespace doppio::ops
