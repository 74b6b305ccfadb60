// Functions of one float32. A struct here, in the list below, and its maths in functions-inl.h make
// an operator and its gradient on every device.
#pragma once

#include <limits>
#include <string_view>

#include "doppio/operators/toolkit/operands.h"

namespace doppio::ops::formula {

enum Role : uint8_t { kX, kY, kDy };

// The gradient operator has these inputs, in Caffe2's order.
template <Role... kRoles>
struct Function : Reads<kFull> {
  static constexpr std::array kGradientInputs = {kRoles...};
  using GradientReads = Reads<(static_cast<void>(kRoles), kFull)...>;

  static void Describe(auto&) {}
  static bool YTellsSlope() { return true; }
};

template <class F>
struct GradientOf : F::GradientReads {
  F f;
};

struct Abs : Function<kX, kDy> {
  static constexpr std::string_view kName = "Abs";
  static constexpr std::string_view kDoc = "Y = |X|. The gradient at 0 is 0.";
};

struct Clip : Function<kY, kDy> {
  static constexpr std::string_view kName = "Clip";
  static constexpr std::string_view kDoc = "Holds X between `min` and `max`. A NaN stays.";
  float min = std::numeric_limits<float>::lowest();
  float max = std::numeric_limits<float>::max();

  void Describe(auto& op) {
    op.Arg("min", min, "The lower bound.");
    op.Arg("max", max, "The upper bound.");
  }
};

struct Cos : Function<kX, kDy> {
  static constexpr std::string_view kName = "Cos";
  static constexpr std::string_view kDoc = "The cosine.";
};

struct Elu : Function<kY, kDy> {
  static constexpr std::string_view kName = "Elu";
  static constexpr std::string_view kDoc = "Y = X if X > 0, else alpha * (exp(X) - 1).";
  float alpha = 1;

  void Describe(auto& op) { op.Arg("alpha", alpha, "Must not be negative for the gradient."); }
  bool YTellsSlope() const { return alpha >= 0; }
};

struct Erf : Function<kX, kDy> {
  static constexpr std::string_view kName = "Erf";
  static constexpr std::string_view kDoc = "The error function.";
};

struct Exp : Function<kY, kDy> {
  static constexpr std::string_view kName = "Exp";
  static constexpr std::string_view kDoc = "The exponential.";
};

struct Gelu : Function<kDy, kX> {
  static constexpr std::string_view kName = "Gelu";
  static constexpr std::string_view kDoc = "Y = X * P(N < X) for a standard normal N.";
  bool fast_gelu = false;

  void Describe(auto& op) { op.Arg("fast_gelu", fast_gelu, "Takes the approximation by tanh."); }
};

struct HardSigmoid : Function<kY, kDy> {
  static constexpr std::string_view kName = "HardSigmoid";
  static constexpr std::string_view kDoc = "Y = alpha * X + beta, held between 0 and 1.";
  float alpha = 0.2F;
  float beta = 0.5;

  void Describe(auto& op) {
    op.Arg("alpha", alpha, "The slope.");
    op.Arg("beta", beta, "The value at 0.");
  }
};

struct LeakyRelu : Function<kY, kDy> {
  static constexpr std::string_view kName = "LeakyRelu";
  static constexpr std::string_view kDoc = "Y = X if X >= 0, else alpha * X.";
  float alpha = 0.01F;

  void Describe(auto& op) { op.Arg("alpha", alpha, "Must not be negative for the gradient."); }
  bool YTellsSlope() const { return alpha >= 0; }
};

struct Log : Function<kX, kDy> {
  static constexpr std::string_view kName = "Log";
  static constexpr std::string_view kDoc = "The natural logarithm.";
};

struct Reciprocal : Function<kY, kDy> {
  static constexpr std::string_view kName = "Reciprocal";
  static constexpr std::string_view kDoc = "Y = 1 / X.";
};

struct Relu : Function<kY, kDy> {
  static constexpr std::string_view kName = "Relu";
  static constexpr std::string_view kDoc = "Y = max(X, 0). A NaN stays.";
};

struct Rsqrt : Function<kDy, kY> {
  static constexpr std::string_view kName = "Rsqrt";
  static constexpr std::string_view kDoc = "Y = 1 / sqrt(X).";
};

struct Scale : Function<kDy> {
  static constexpr std::string_view kName = "Scale";
  static constexpr std::string_view kDoc = "Y = X * scale.";
  float scale = 1;

  void Describe(auto& op) { op.Arg("scale", scale, "The factor."); }
};

struct Sigmoid : Function<kY, kDy> {
  static constexpr std::string_view kName = "Sigmoid";
  static constexpr std::string_view kDoc = "Y = 1 / (1 + exp(-X)).";
};

struct Sin : Function<kX, kDy> {
  static constexpr std::string_view kName = "Sin";
  static constexpr std::string_view kDoc = "The sine.";
};

struct Softplus : Function<kY, kDy> {
  static constexpr std::string_view kName = "Softplus";
  static constexpr std::string_view kDoc = "Y = log(1 + exp(X)).";
};

struct Sqr : Function<kX, kDy> {
  static constexpr std::string_view kName = "Sqr";
  static constexpr std::string_view kDoc = "Y = X * X.";
};

struct Sqrt : Function<kY, kDy> {
  static constexpr std::string_view kName = "Sqrt";
  static constexpr std::string_view kDoc = "The square root.";
};

struct Swish : Function<kX, kY, kDy> {
  static constexpr std::string_view kName = "Swish";
  static constexpr std::string_view kDoc = "Y = X * sigmoid(X).";
};

struct Tanh : Function<kY, kDy> {
  static constexpr std::string_view kName = "Tanh";
  static constexpr std::string_view kDoc = "The hyperbolic tangent.";
};

constexpr List<Abs, Clip, Cos, Elu, Erf, Exp, Gelu, HardSigmoid, LeakyRelu, Log, Reciprocal, Relu,
               Rsqrt, Scale, Sigmoid, Sin, Softplus, Sqr, Sqrt, Swish, Tanh>
    kFunctions;

constexpr auto kFunctionFormulas = []<class... F>(List<F...>) {
  return List<F..., GradientOf<F>...>();
}(kFunctions);

}  // namespace doppio::ops::formula
