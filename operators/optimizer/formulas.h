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

// Two loop bodies compute single numbers that scale an update.

// (iteration) -> (what undoes the bias of Adam's moments, which start at 0)
struct AdamCorrection {
  DOPPIO_ANY_DEVICE void operator()(const Arrays& io, int64_t) const {
    const double steps = static_cast<double>(*io.in<int64_t>(0)) + 1;
    *io.out(0) =
        static_cast<float>(std::sqrt(1 - std::pow(beta2, steps)) / (1 - std::pow(beta1, steps)));
  }

  double beta1;
  double beta2;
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
  using Maps = List<Momentum, Adagrad, Adam, RmsProp>;
  using Sums = List<Product>;
  using Loops = List<AdamCorrection, LarsFactor>;
  static const CpuFormulas& Cpu();
  static const CudaFormulas& Cuda();
};

}  // namespace doppio::ops::formula
