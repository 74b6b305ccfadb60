#include <cstring>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/kernels/copy/copy_kernels.h"
#include "doppio/kernels/cuda/host.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/operators/fill/fill_kernels.h"
#include "doppio/operators/fill/random.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {

Kernel ConstantFill::Cuda(const Params& params, const CudaDevice&) {
  return ForElementSize(params.spec.dtype, [&]<class Bits>(Bits value) {
    if (params.value) std::memcpy(&value, params.value->data(), sizeof(value));
    return Kernel{"fill", [value, count = params.spec.shape.elements()](const Buffers& io) {
                    cuda::FillBits(QueueOf(io), count, value, io.in<Bits>(1), io.out<Bits>(0));
                  }};
  });
}

Kernel GivenFill::Cuda(const Literal& params, const CudaDevice&) {
  return {"upload", [params](const Buffers& io) {
            internal::Upload(params->data(), io.outputs[0], params->spec().bytes(),
                             QueueOf(io).stream);
          }};
}

Kernel RandomFill::Cuda(const Params& params, const CudaDevice&) {
  if (params.distribution == Distribution::kGaussian) {
    return {"threefry", [params](const Buffers& io) {
              cuda::FillGaussian(QueueOf(io), params.count, params.first, params.second,
                                 io.random_key, io.out<float>(0));
            }};
  }
  Kernel kernel = {"threefry", [params](const Buffers& io) {
                     cuda::FillUniform(QueueOf(io), params.count, {params.first, io.in<float>(1)},
                                       {params.second, io.in<float>(2)}, io.random_key,
                                       io.out<float>(0));
                   }};
  kernel.gpu.explain = [](int64_t, const internal::FaultValues& bits) {
    RequireOrdered(std::bit_cast<float>(static_cast<int32_t>(bits[0])),
                   std::bit_cast<float>(static_cast<int32_t>(bits[1])));
  };
  return kernel;
}

}  // namespace doppio::ops
