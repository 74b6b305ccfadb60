// Scalar code for the functions of two numbers that have no vector kernel.
#pragma once

#include <cmath>

#include "doppio/kernels/cuda/indexer.h"
#include "doppio/kernels/formula/formula.h"

namespace doppio::ops {

enum class PairFunction : uint8_t {
  kMax,
  kMin,
  kPower,
  kFloorMod,
  kTruncMod,
  // These take only integers.
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
};

namespace formula {

// It wraps around. A negative exponent rounds toward zero, and requires a base other than 0.
template <class T>
DOPPIO_ANY_DEVICE T IntegerPower(T base, T exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) power *= square;
  }
  return static_cast<T>(power);
}

// Requires b != 0 of integers.
template <class T>
DOPPIO_ANY_DEVICE T Modulo(T a, T b, bool sign_of_b) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
    if (sign_of_b && rest == 0) return std::copysign(rest, b);
  } else if (b != -1) {  // The lowest number modulo -1 would trap.
    rest = a % b;
  }
  return sign_of_b && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// (A, B) -> (C), of any number type. An integer division by zero fails the check.
template <class T>
struct EvaluatePair {
  DOPPIO_ANY_DEVICE IndexCheck operator()(const Arrays& io, int64_t i) const {
    const cuda::Indexer::Offsets at = operands.At(i);
    const T a = io.in<T>(0)[at.a];
    const T b = io.in<T>(1)[at.b];
    if (std::is_integral_v<T> && DividesByZero(a, b)) return {true};
    io.out<T>(0)[i] = Of(a, b);
    return {};
  }

  DOPPIO_ANY_DEVICE bool DividesByZero(T a, T b) const {
    if (function == PairFunction::kPower) return a == 0 && b < 0;
    return b == 0 && (function == PairFunction::kFloorMod || function == PairFunction::kTruncMod);
  }

  DOPPIO_ANY_DEVICE T Of(T a, T b) const {
    if (function == PairFunction::kMax) return b > a || b != b ? b : a;
    if (function == PairFunction::kMin) return b < a || b != b ? b : a;
    if (function == PairFunction::kFloorMod || function == PairFunction::kTruncMod)
      return Modulo(a, b, /*sign_of_b=*/function == PairFunction::kFloorMod);
    if constexpr (std::is_floating_point_v<T>) {
      return std::pow(a, b);
    } else {
      if (function == PairFunction::kPower) return IntegerPower(a, b);
      if (function == PairFunction::kAnd) return a & b;
      if (function == PairFunction::kOr) return a | b;
      if (function == PairFunction::kXor) return a ^ b;
      constexpr T kBits = 8 * sizeof(T);
      const bool all_out = b < 0 || b >= kBits;
      if (function == PairFunction::kShiftLeft) return all_out ? 0 : a << b;
      return a >> (all_out ? kBits - 1 : b);
    }
  }

  cuda::Indexer operands;
  PairFunction function;
};

}  // namespace formula
}  // namespace doppio::ops
