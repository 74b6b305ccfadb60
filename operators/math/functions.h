// The rarer functions of one number. Their maths is in formulas-inl.h.
#pragma once

#include "doppio/kernels/simd/folds.h"
#include "doppio/operators/function.h"

namespace doppio::ops::formula {

struct Acos : Named<"Acos", Function<kX, kDy>, "The inverse of the cosine."> {};
struct Asin : Named<"Asin", Function<kX, kDy>, "The inverse of the sine."> {};
struct Atan : Named<"Atan", Function<kX, kDy>, "The inverse of the tangent."> {};
struct Cbrt : Named<"Cbrt", Function<kDy, kY>, "The cube root."> {};
struct Cosh : Named<"Cosh", Function<kDy, kX>, "The hyperbolic cosine."> {};
struct Log1p : Named<"Log1p", Function<kX, kDy>, "Y = log(1 + X), accurate for a small X."> {};
struct Sinh : Named<"Sinh", Function<kDy, kX>, "The hyperbolic sine."> {};
struct Softsign : Named<"Softsign", Function<kX, kDy>, "Y = X / (1 + |X|)."> {};
struct Tan : Named<"Tan", Function<kX, kDy>, "The tangent."> {};

struct Cube : Named<"Cube", Function<kDy, kX>, "Y = X * X * X."> {
  using ScalarTypes = List<double, int32_t, int64_t>;

  template <class T>
  DOPPIO_ANY_DEVICE static T Times(T a, T b) {
    using Wrapping = typename SumOf<T>::Total;
    return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  }
  template <class T>
  DOPPIO_ANY_DEVICE static T Value(T x) {
    return Times(Times(x, x), x);
  }
  template <class T>
  DOPPIO_ANY_DEVICE static T Slope(T dy, T x) {
    return Times(Times(x, x), Times<T>(3, dy));
  }
};

struct Logit : Named<"Logit", Function<kX, kDy>,
                     "Y = log(P / (1 - P)), where P is X held between `eps` and 1 - `eps`."> {
  float eps = 1e-6F;

  void Describe(auto& op) { op.Arg("eps", eps, "How near P may come to 0 and to 1."); }
};

struct ReluN : Named<"ReluN", Function<kY, kDy>, "Holds X between 0 and `n`. A NaN stays."> {
  float n = 6;

  void Describe(auto& op) { op.Arg("n", n, "The upper bound."); }
};

struct Selu : Named<"Selu", Function<kY, kDy>, "Y = scale * Elu(X)."> {
  float alpha = 1.67326324F;
  float scale = 1.05070099F;

  void Describe(auto& op) {
    op.Arg("alpha", alpha, "That of Elu. Must not be negative for the gradient.");
    op.Arg("scale", scale, "The factor.");
  }
  bool HasDerivative() const { return alpha >= 0; }
};

struct ThresholdedRelu
    : Named<"ThresholdedRelu", Function<kY, kDy>, "Y = X if X > alpha, else 0."> {
  float alpha = 1;

  void Describe(auto& op) { op.Arg("alpha", alpha, "The threshold."); }
};

constexpr List<Acos, Asin, Atan, Cbrt, Cosh, Cube, Log1p, Logit, ReluN, Selu, Sinh, Softsign, Tan,
               ThresholdedRelu>
    kRareFunctions;

}  // namespace doppio::ops::formula
