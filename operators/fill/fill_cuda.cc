#include <cstring>

#include "doppio/operators/common/bytes.h"
#include "doppio/operators/cuda/host.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/operators/fill/fill_kernels.h"
#include "doppio/operators/fill/random.h"
#include "doppio/runtime/cuda/gpus.h"

namespace doppio::ops {

Kernel ConstantFill::Cuda(const Plan& plan, const CudaDevice&) {
  return ForElementSize(plan.spec.dtype, [&]<class Bits>(Bits value) {
    if (plan.value) std::memcpy(&value, plan.value->data(), sizeof(value));
    return Kernel{"fill", [value, count = plan.spec.shape.elements()](const Buffers& io) {
                    cuda::FillBits(QueueOf(io), count, value, io.in<Bits>(1), io.out<Bits>(0));
                  }};
  });
}

Kernel GivenFill::Cuda(const Literal& plan, const CudaDevice&) {
  return {"upload", [plan](const Buffers& io) {
            internal::Upload(plan->data(), io.outputs[0], plan->spec().bytes(), QueueOf(io).stream);
          }};
}

Kernel RandomFill::Cuda(const Plan& plan, const CudaDevice&) {
  if (plan.distribution == Plan::Distribution::kGaussian) {
    return {"threefry", [plan](const Buffers& io) {
              cuda::FillGaussian(QueueOf(io), plan.count, plan.first, plan.second, io.random_key,
                                 io.out<float>(0));
            }};
  }
  Kernel kernel = {"threefry", [plan](const Buffers& io) {
                     cuda::FillUniform(QueueOf(io), plan.count, {plan.first, io.in<float>(1)},
                                       {plan.second, io.in<float>(2)}, io.random_key,
                                       io.out<float>(0));
                   }};
  kernel.gpu.explain = [](int64_t, const internal::FaultValues& bits) {
    RequireOrdered(std::bit_cast<float>(static_cast<int32_t>(bits[0])),
                   std::bit_cast<float>(static_cast<int32_t>(bits[1])));
  };
  return kernel;
}

}  // namespace doppio::ops
