#include <bit>
#include <cstring>

#include "doppio/kernels/copy/bytes.h"
#include "doppio/operators/fill/fill.h"
#include "doppio/runtime/cpu/threads.h"

namespace doppio::ops {
namespace {

// Stores are all that there is to it, and memset has the widest.
template <class T>
void RepeatValue(const T value, Share share, T* y) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof(T)>>(value);
  if (std::ranges::count(bytes, bytes[0]) == sizeof(T)) {
    std::memset(static_cast<void*>(y + share.begin), bytes[0],
                (share.end - share.begin) * sizeof(T));
    return;
  }
#pragma omp simd
  for (int64_t i = share.begin; i < share.end; ++i) y[i] = value;
}

template <class T>
Kernel RepeatKernel(const ConstantFill::Params& params) {
  return {"fill", [params](const Buffers& io) {
            const T value = params.value ? params.value->values<T>()[0] : *io.in<T>(1);
            const int64_t count = params.spec.shape.elements();
            if constexpr (std::is_same_v<T, std::string>) {
              const double characters =
                  static_cast<double>(count) * static_cast<double>(value.size());
              internal::RequireWithinMemoryCap(static_cast<size_t>(std::min(characters, 1e19)));
              std::fill_n(io.out<T>(0), count, value);
            } else {
              ParallelForDynamic(count, 1,
                                 [&](Share share) { RepeatValue(value, share, io.out<T>(0)); });
            }
          }};
}

}  // namespace

Kernel ConstantFill::Cpu(const Params& params, const CpuDevice&) {
  return kAnyType.Visit(params.spec.dtype,
                        [&]<class T>(const T&) { return RepeatKernel<T>(params); });
}

Kernel GivenFill::Cpu(const Literal& values, const CpuDevice&) { return PrepareConstant(values); }

}  // namespace doppio::ops
