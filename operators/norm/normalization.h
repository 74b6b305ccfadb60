// What batch, instance, group and layer normalisation share. They differ only in which elements
// have a mean in common, and which a scale.
#pragma once

#include "doppio/operators/norm/formulas.h"
#include "doppio/operators/recipe.h"

namespace doppio::ops {

struct Normalization {
  Shape x;
  // Both broadcast to `x`, and have its rank.
  Shape moments;
  Shape parameters;
  float epsilon;

  // Where a chain keeps the mean, and one over the standard deviation.
  struct Moments {
    Slot mean;
    Slot inverse;
    // The exact mean minus `mean`. It matters where the values are far from 0 and close together.
    std::optional<Slot> residual;
  };
  struct Gradients {
    Slot dx;
    Slot dscale;
    Slot dbias;
  };

  // How many elements each mean is taken over.
  int64_t count() const { return moments.elements() == 0 ? 0 : x.elements() / moments.elements(); }

  // The output, or a temporary if the operator has fewer `outputs`.
  Slot MomentSlot(Chain& chain, int output, int outputs) const {
    return output < outputs ? Out(output) : TemporaryFloats(chain, moments);
  }

  // Returns the variance, and gives `to` its residual. The variance's pass comes after the mean's,
  // so that nothing cancels.
  Slot AddMoments(const Toolkit& tools, Chain& chain, Slot input, Moments& to,
                  Slot deviation = Chain::None()) const;

  // The chain's first three inputs are X, the scale and the bias, and its first output is Y.
  void AddForward(const Toolkit& tools, Chain& chain, Moments from) const;

  // `fixed` moments do not depend on X.
  void AddGradients(const Toolkit& tools, Chain& chain, Slot dy, Slot input, Slot scale,
                    Moments from, Gradients to, bool fixed = false) const;

 private:
  // The shape that the moments are repeated to before they are broadcast over X. With channels last
  // it has a value for each channel, so that a vector is not cut short at the end of each group.
  Shape RepeatedShape() const;
  Slot Repeated(const Toolkit& tools, Chain& chain, Slot moment, const Shape& shape) const;
  // `partial_mean` averages a term of X down to RepeatedShape().
  void AddMean(const Toolkit& tools, Chain& chain, const Kernel& partial_mean,
               const std::vector<Slot>& inputs, Slot result) const;
  Reduction PartialMean() const { return {Reducer::kMean, DType::kFloat32, x, RepeatedShape()}; }
  // It reads X only if some mean is far from 0, so ordinary activations cost no third pass.
  Slot AddResidual(const Toolkit& tools, Chain& chain, Slot input, const Moments& from) const;
};

struct NormalizationArgs : Composed {
  float epsilon = 1e-5F;

  void DescribeEpsilon(Schema& op) { op.Arg("epsilon", epsilon, "Added to the variance."); }
  Normalization Over(const Shape& x, const Shape& moments, const Shape& parameters) const {
    Require(epsilon >= 0, "epsilon is {}, but must not be negative", epsilon);
    return {x, moments, parameters, epsilon};
  }
};

// The moments are outputs only because the gradient needs them.
void RequireOnlyYDifferentiated(const Backward& g);

}  // namespace doppio::ops
