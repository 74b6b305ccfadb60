// One update of each optimiser, with its operands and results in the order of Caffe2's operator.
#pragma once

#include <cmath>

#include "doppio/kernels/formula/formula.h"

namespace doppio::ops::formula {

// (gradient, moment, rate, parameter) -> (step, moment, parameter)
struct Momentum : Reads<kFull, kFull, kScalar, kFull> {
  float momentum = 0;
  bool nesterov = false;

  void Describe(auto& op) {
    op.Arg("momentum", momentum, "The weight of the old moment.");
    op.Arg("nesterov", nesterov, "Steps from where the moment leads.");
  }
};

// (parameter, squares, gradient, rate) -> (parameter, squares, effective rate, update)
struct Adagrad : Reads<kFull, kFull, kFull, kScalar> {
  float epsilon = 1e-5F;
  float decay = 1;
  float weight_decay = 0;

  void Describe(auto& op) {
    op.Arg("epsilon", epsilon, "Added to the root of the squares.");
    op.Arg("decay", decay, "The weight of the old squares.");
    op.Arg("weight_decay", weight_decay, "This times the parameter is added to the gradient.");
  }
};

// (parameter, mean, squares, gradient, rate, correction) -> (parameter, mean, squares, direction)
struct Adam : Reads<kFull, kFull, kFull, kFull, kScalar, kScalar> {
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-5F;

  void Describe(auto& op) {
    op.Arg("beta1", beta1, "The weight of the old mean.");
    op.Arg("beta2", beta2, "That of the old mean of squares.");
    op.Arg("epsilon", epsilon, "Added to the root of that, before its bias is corrected.");
  }
};

// As Adam. While the squares are too few to trust, the correction is negated, and the mean is not
// divided by them.
struct RectifiedAdam : Adam {};

// (parameter, squares, squared steps, gradient, rate) -> (parameter, squares, squared steps)
struct Adadelta : Reads<kFull, kFull, kFull, kFull, kScalar> {
  float epsilon = 1e-5F;
  float decay = 0.95F;

  void Describe(auto& op) {
    op.Arg("epsilon", epsilon, "Added to both running means.");
    op.Arg("decay", decay, "The weight of the old means.");
  }
};

// (gradient, squares, moment, rate) -> (step, squares, moment)
struct RmsProp : Reads<kFull, kFull, kFull, kScalar> {
  float decay = 0.9F;
  float momentum = 0;
  float epsilon = 1e-5F;

  void Describe(auto& op) {
    op.Arg("decay", decay, "The weight of the old mean of squares.");
    op.Arg("momentum", momentum, "That of the old moment.");
    op.Arg("epsilon", epsilon, "Added to the mean of squares.");
  }
};

// (parameter, gradient, rate) -> (parameter, update)
struct PlainStep : Reads<kFull, kFull, kScalar> {};

// (x, factor) -> (their product)
struct TimesFactor : Reads<kFull, kScalar> {};

// The loop bodies compute single numbers that scale an update.

// (iteration) -> (what undoes the bias of Adam's moments, which start at 0)
struct AdamCorrection {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const double steps = static_cast<double>(*io.in<int64_t>(0)) + 1;
    *io.out(0) = static_cast<float>(After(steps));
  }

  DOPPIO_ANY_DEVICE double After(double steps) const {
    return std::sqrt(1 - std::pow(beta2, steps)) / (1 - std::pow(beta1, steps));
  }

  double beta1;
  double beta2;
};

// The same for RectifiedAdam, from Liu et al., "On the variance of the adaptive learning rate and
// beyond".
struct RectifiedCorrection : AdamCorrection {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const double steps = static_cast<double>(*io.in<int64_t>(0)) + 1;
    // How many squares the running mean stands for, in the end and by now.
    const double most = 2 / (1 - beta2) - 1;
    const double now = most - 2 * steps / (std::pow(beta2, -steps) - 1);
    const auto spread = [](double squares) { return (squares - 4) * (squares - 2) / squares; };
    *io.out(0) = static_cast<float>(now >= 5 ? After(steps) * std::sqrt(spread(now) / spread(most))
                                             : -1 / (1 - std::pow(beta1, steps)));
  }
};

// (b, the gradient's sum of squares, rate) -> (b, effective rate, the same again or null)
struct WngradRate {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const float old = *io.in(0);
    *io.out(1) = *io.in(2) / (old + epsilon);
    *io.out(0) = old + *io.in(1) / (old + growth_epsilon);
    if (io.out(2) != nullptr) *io.out(2) = *io.out(1);
  }

  float epsilon;
  float growth_epsilon;
};

// (norm, a factor of the threshold or null) -> (what brings the norm down to the threshold)
struct ClipFactor {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const float limit = io.in(1) != nullptr ? threshold * *io.in(1) : threshold;
    *io.out(0) = *io.in(0) > limit ? limit / *io.in(0) : 1;
  }

  float threshold;
};

// (rate, the product of two vectors, and their sums of squares) -> (rate)
struct AdaptedRate {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const auto norm = [](float squares) { return squares < 1e-24F ? 1e-12F : std::sqrt(squares); };
    const float change = alpha * *io.in(1);
    *io.out(0) = normalized ? *io.in(0) * (1 - change / (norm(*io.in(2)) * norm(*io.in(3))))
                            : *io.in(0) - change;
  }

  float alpha;
  bool normalized;
};

// (the parameter's sum of squares, the gradient's, weight decay, trust, the most) -> (the factor)
struct LarsFactor {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const float norm = std::sqrt(*io.in(0));
    const float wanted =
        norm > 0 ? *io.in(3) / (std::sqrt(*io.in(1)) / norm + *io.in(2) + offset) : 1;
    const float capped = wanted > *io.in(4) ? *io.in(4) : wanted;
    *io.out(0) = capped < least ? least : capped;
  }

  float offset;
  float least;
};

struct OptimizerFormulas {
  using Maps = List<Momentum, Adagrad, Adam, Adadelta, RmsProp, PlainStep, TimesFactor>;
  using Sums = List<Product>;
  using Loops =
      List<AdamCorrection, RectifiedCorrection, WngradRate, ClipFactor, AdaptedRate, LarsFactor>;
  static const CpuFormulas& Cpu();
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
