#pragma once

#include "doppio/operators/toolkit/operands.h"

namespace doppio::ops::body {

// (X) -> (-1, 0 or 1)
template <class T>
struct SignOf {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const T x = io.in<T>(0)[i];
    io.out<T>(0)[i] = (x > 0 ? T{1} : T{0}) - (x < 0 ? T{1} : T{0});
  }
};

// () -> (true)
struct SetFlag {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<bool>(0)[i] = true;
  }
};

constexpr List<SignOf<float>, SignOf<double>, SignOf<int32_t>, SignOf<int64_t>, SetFlag>
    kElementwise;

}  // namespace doppio::ops::body
