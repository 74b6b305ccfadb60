#include "doppio/kernels/cuda/any_float.cuh"
#include "doppio/kernels/cuda/map.cuh"
#include "doppio/kernels/map/convert_kernels.h"

namespace doppio::ops::cuda {

void ConvertFloats(const Queue& queue, int64_t count, AnyFloatInput from, bool from_wide,
                   AnyFloatOutput to, bool to_wide) {
  ForEach(queue, count, [=] __device__(int64_t i) {
    const float value =
        from_wide ? static_cast<float>(Read<double>(from, i)) : Read<float>(from, i);
    to_wide ? Write<double>(value, to, i) : Write(value, to, i);
  });
}

}  // namespace doppio::ops::cuda
