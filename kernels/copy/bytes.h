// Kernels that move bytes, whatever they stand for.
#pragma once

#include <memory>

#include "doppio/runtime/kernel/kernel.h"
#include "doppio/runtime/tensor/tensor.h"

namespace doppio::ops {

// () -> (`bytes` of zeros)
Kernel PrepareZeros(size_t bytes, const CpuDevice&);
Kernel PrepareZeros(size_t bytes, const CudaDevice&);

// (from) -> (to). Does nothing when the two are the same.
Kernel PrepareCopy(size_t bytes, const CpuDevice&);
Kernel PrepareCopy(size_t bytes, const CudaDevice&);

// () -> (`values`), in the host's memory.
inline Kernel PrepareConstant(const std::shared_ptr<const Tensor>& values) {
  return {"copy", [values](const Buffers& io) {
            internal::CopyElements(values->dtype(), values->data(), values->shape().elements(),
                                   io.outputs[0]);
          }};
}

// Returns `make(T{})` for the unsigned integer T that has the size of `dtype`.
template <class Make>
auto ForElementSize(DType dtype, const Make& make) {
  switch (SizeOf(dtype)) {  // clang-format off
    case 1: return make(uint8_t{});
    case 2: return make(uint16_t{});
    case 4: return make(uint32_t{});
    default: return make(uint64_t{});
  }  // clang-format on
}

}  // namespace doppio::ops
