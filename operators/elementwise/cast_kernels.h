// The launcher of the CUDA kernel that converts between any two types of numbers.
#pragma once

#include "doppio/runtime/cuda/queue.h"
#include "doppio/runtime/tensor/half.h"

namespace doppio::ops::cuda {

using internal::Queue;

// One of the types T, chosen at run time.
template <class... T>
class OneOf {
 public:
  template <class Chosen>
  explicit OneOf(Chosen) {
    (void)((std::is_same_v<Chosen, T> || (++index_, false)) || ...);
  }

  // Calls `visit(Chosen{})`.
  template <class Visitor>
  constexpr void Visit(const Visitor& visit) const {
    int index = 0;
    (void)((index++ == index_ && (visit(T{}), true)) || ...);
  }

 private:
  int index_ = 0;
};

using NumberType = OneOf<float, Float16, BFloat16, int64_t, int32_t, bool, double, int8_t, int16_t,
                         uint8_t, uint16_t>;

struct Conversion {
  NumberType from;
  NumberType to;
  bool clip;  // From float32, to the range of float16.
};

// The type that a T is read into.
template <class T>
using Exact = std::conditional_t<std::is_integral_v<T>, int64_t,
                                 std::conditional_t<internal::kIsHalf<T>, float, T>>;

// Requires Wide to be the Exact of `conversion.from`.
template <class Wide>
void Convert(const Queue& queue, int64_t count, const Conversion& conversion, const void* x,
             void* y);

}  // namespace doppio::ops::cuda
