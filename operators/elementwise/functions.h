// Functions of one float32. An entry here, in the list below, and its maths in functions-inl.h make
// an operator and its gradient on every device.
#pragma once

#include <cmath>
#include <limits>

#include "doppio/operators/function.h"

namespace doppio::ops::formula {

// These are structs and not aliases, because nvcc cannot name a kernel after a string.
struct Abs : Named<"Abs", Function<kX, kDy>, "Y = |X|. The gradient at 0 is 0."> {};
struct Cos : Named<"Cos", Function<kX, kDy>, "The cosine."> {};
struct Erf : Named<"Erf", Function<kX, kDy>, "The error function."> {};
struct Exp : Named<"Exp", Function<kY, kDy>, "The exponential."> {};
struct HardSwish : Named<"HardSwish", Function<kX, kDy>, "Y = X * clip(X / 6 + 1 / 2, 0, 1)."> {};
struct Log : Named<"Log", Function<kX, kDy>, "The natural logarithm."> {};
struct Reciprocal : Named<"Reciprocal", Function<kY, kDy>, "Y = 1 / X."> {};
struct Relu : Named<"Relu", Function<kY, kDy>, "Y = max(X, 0). A NaN stays."> {};
struct Rsqrt : Named<"Rsqrt", Function<kDy, kY>, "Y = 1 / sqrt(X)."> {};
struct Sigmoid : Named<"Sigmoid", Function<kY, kDy>, "Y = 1 / (1 + exp(-X))."> {};
struct Sin : Named<"Sin", Function<kX, kDy>, "The sine."> {};
struct Softplus : Named<"Softplus", Function<kY, kDy>, "Y = log(1 + exp(X))."> {};
struct Sqr : Named<"Sqr", Function<kX, kDy>, "Y = X * X."> {};
struct Swish : Named<"Swish", Function<kX, kY, kDy>, "Y = X * sigmoid(X)."> {};
struct Tanh : Named<"Tanh", Function<kY, kDy>, "The hyperbolic tangent."> {};

struct Clip : Named<"Clip", Function<kY, kDy>, "Holds X between `min` and `max`. A NaN stays."> {
  float min = std::numeric_limits<float>::lowest();
  float max = std::numeric_limits<float>::max();

  void Describe(auto& op) {
    op.Arg("min", min, "The lower bound.");
    op.Arg("max", max, "The upper bound.");
  }
};

struct Elu : Named<"Elu", Function<kY, kDy>, "Y = X if X > 0, else alpha * (exp(X) - 1)."> {
  float alpha = 1;

  void Describe(auto& op) { op.Arg("alpha", alpha, "Must not be negative for the gradient."); }
  bool HasDerivative() const { return alpha >= 0; }
};

struct Gelu : Named<"Gelu", Function<kDy, kX>, "Y = X * P(N < X) for a standard normal N."> {
  bool fast_gelu = false;

  void Describe(auto& op) { op.Arg("fast_gelu", fast_gelu, "Takes the approximation by tanh."); }
};

struct HardSigmoid
    : Named<"HardSigmoid", Function<kY, kDy>, "Y = alpha * X + beta, held between 0 and 1."> {
  float alpha = 0.2F;
  float beta = 0.5;

  void Describe(auto& op) {
    op.Arg("alpha", alpha, "The slope.");
    op.Arg("beta", beta, "The value at 0.");
  }
};

struct LeakyRelu : Named<"LeakyRelu", Function<kY, kDy>, "Y = X if X >= 0, else alpha * X."> {
  float alpha = 0.01F;

  void Describe(auto& op) { op.Arg("alpha", alpha, "Must not be negative for the gradient."); }
  bool HasDerivative() const { return alpha >= 0; }
};

struct Mish : Named<"Mish", Function<kX, kY, kDy>, "Y = X * tanh(log(1 + exp(X)))."> {
  using ScalarTypes = List<double>;

  DOPPIO_ANY_DEVICE static double Gate(double x) { return std::tanh(std::log1p(std::exp(x))); }
  DOPPIO_ANY_DEVICE static double Value(double x) { return x * Gate(x); }
  DOPPIO_ANY_DEVICE static double Slope(double x, double /*y*/, double dy) {
    const double gate = Gate(x);
    return dy * (gate + x * (1 - gate * gate) / (1 + std::exp(-x)));
  }
};

struct Scale : Named<"Scale", Function<kDy>, "Y = X * scale."> {
  using ScalarTypes = List<double>;
  float scale = 1;

  void Describe(auto& op) { op.Arg("scale", scale, "The factor."); }
  DOPPIO_ANY_DEVICE double Value(double x) const { return x * scale; }
  DOPPIO_ANY_DEVICE double Slope(double dy) const { return dy * scale; }
};

struct Sqrt : Named<"Sqrt", Function<kY, kDy>, "The square root."> {
  using ScalarTypes = List<double>;

  DOPPIO_ANY_DEVICE static double Value(double x) { return std::sqrt(x); }
  DOPPIO_ANY_DEVICE static double Slope(double y, double dy) { return dy / (y + y); }
};

constexpr List<Abs, Clip, Cos, Elu, Erf, Exp, Gelu, HardSigmoid, HardSwish, LeakyRelu, Log, Mish,
               Reciprocal, Relu, Rsqrt, Scale, Sigmoid, Sin, Softplus, Sqr, Sqrt, Swish, Tanh>
    kFunctions;

using FunctionsAndGradients = decltype(WithGradients(kFunctions));

}  // namespace doppio::ops::formula
