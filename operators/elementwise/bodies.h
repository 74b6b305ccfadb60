#pragma once

#include "doppio/operators/toolkit/operands.h"

namespace doppio::ops::body {

// (X) -> (-1, 0 or 1)
template <class T>
struct SignOf {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    const T x = io.in<T>(0)[i];
    io.out<T>(0)[i] = static_cast<T>(static_cast<int>(x > 0) - static_cast<int>(x < 0));
  }
};

// () -> (true)
struct SetFlag {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t i) const {
    io.out<bool>(0)[i] = true;
  }
};

constexpr List<SignOf<double>, SignOf<int32_t>, SignOf<int64_t>, SetFlag> kElementwise;

}  // namespace doppio::ops::body
