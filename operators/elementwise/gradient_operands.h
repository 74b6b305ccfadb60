#pragma once

namespace doppio::ops {

// The buffers for the gradients of C = A * B and C = A / B.
template <class T>
struct GradientOperands {
  // From buffers in the order of the members.
  static GradientOperands Of(const auto& io) {
    return {io.template in<T>(0), io.template in<T>(1),  io.template in<T>(2),
            io.template in<T>(3), io.template out<T>(0), io.template out<T>(1)};
  }

  // Mul is symmetric, so a broadcast A can trade places with B.
  GradientOperands Swapped() const { return {dc, b, a, c, db, da}; }

  const T* dc;
  const T* a;
  const T* b;
  const T* c;
  T* da;
  T* db;
};

}  // namespace doppio::ops
