#include "doppio/kernels/cuda/host.h"
#include "doppio/kernels/map/convert_kernels.h"
#include "doppio/kernels/map/in_float32.h"

namespace doppio::ops {

Kernel PrepareGpuConversion(const TensorSpec& from, const TensorSpec& to) {
  const auto run = [count = from.shape.elements(), from = from.dtype,
                    to = to.dtype](const Buffers& io) {
    cuda::ConvertFloats(QueueOf(io), count, {io.inputs[0], StorageOf(from)},
                        from == DType::kFloat64, {io.outputs[0], StorageOf(to)},
                        to == DType::kFloat64);
  };
  return {"convert", run};
}

}  // namespace doppio::ops
