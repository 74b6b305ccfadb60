#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/elementwise/cast_kernels.h"
#include "doppio/operators/elementwise/casts.h"

namespace doppio::ops {

Kernel Caster::Cuda(const Params& params, const CudaDevice&) {
  const auto type_of = [](const TensorSpec& spec) {
    return kFixedSize.Visit(spec.dtype, [](auto zero) { return cuda::NumberType(zero); });
  };
  const cuda::Conversion conversion = {type_of(params.x), type_of(params.y), params.clip};
  const auto convert =
      kFixedSize.Visit(params.x.dtype, []<class T>(T) { return &cuda::Convert<cuda::Exact<T>>; });
  return {"convert", [=, count = params.x.shape.elements()](const Buffers& io) {
            convert(QueueOf(io), count, conversion, io.inputs[0], io.outputs[0]);
          }};
}

}  // namespace doppio::ops
