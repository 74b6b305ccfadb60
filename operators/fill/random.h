// Random fills, all float32. The numbers follow from the seed (that of the device_option, the
// workspace or the process) and the count of runs, whatever the thread count. They are not
// Caffe2's.
#pragma once

#include <cmath>

#include "doppio/operators/fill/bounds.h"
#include "doppio/operators/fill/fill_shape.h"
#include "doppio/operators/named.h"

namespace doppio::ops {

enum class Distribution : uint8_t { kUniform, kGaussian };

struct RandomFill : Fill {
  static constexpr bool kImpure = true;

  struct Params {
    Distribution distribution;
    int64_t count;
    // The minimum and maximum, or the mean and standard deviation.
    float first;
    float second;
  };

  static Kernel Cpu(const Params& params, const CpuDevice&);
  static Kernel Cuda(const Params& params, const CudaDevice& gpu);

 protected:
  Shape SetOutput(Specs& io) const {
    const Shape output = OutputShape(io);
    io.SetOutput(0, DType::kFloat32, output);
    return output;
  }

  // The elements of `output` for each position along `axis`.
  static float Fan(const Shape& output, int axis) {
    Require(axis < output.rank(), "shape {} has too few axes for this initialiser", output);
    return static_cast<float>(output.With(axis, 1).elements());
  }
};

inline void RequireOrdered(float min, float max) {
  Require(AreOrdered(min, max), "min {} and max {} must be finite and in order", min, max);
}

struct UniformFill
    : Named<"UniformFill", RandomFill, "Random float32, uniform between min and max."> {
  float min = 0;
  float max = 1;

  void Describe(Schema& op) {
    Fill::Describe(op);
    op.OptionalInput("min", kFloat32, "One element, in place of the argument; with `max`.");
    op.OptionalInput("max", kFloat32, "Likewise.");
    op.Arg("min", min, "The lower end.");
    op.Arg("max", max, "The upper end.");
  }

  Params Infer(Specs& io) const {
    const auto [like, low, high] = io.inputs<3>();
    Require(low.present == high.present && low.shape.elements() == 1 && high.shape.elements() == 1,
            "the inputs min and max go together, with one element each");
    RequireOrdered(min, max);
    return {Distribution::kUniform, SetOutput(io).elements(), min, max};
  }
};

struct GaussianFill
    : Named<"GaussianFill", RandomFill, "Random float32 from a normal distribution."> {
  float mean = 0;
  float deviation = 1;

  void Describe(Schema& op) {
    Fill::Describe(op);
    op.Arg("mean", mean, "The mean.");
    op.Arg("std", deviation, "The standard deviation.");
  }

  Params Infer(Specs& io) const {
    Require(deviation >= 0, "std is {}, but must not be negative", deviation);
    return {Distribution::kGaussian, SetOutput(io).elements(), mean, deviation};
  }
};

struct XavierFill : RandomFill {
  static constexpr std::string_view kName = "XavierFill";
  static constexpr std::string_view kDoc =
      "Random float32, uniform within sqrt(3 / n) of 0, where n is the size over the first "
      "dimension.";

  Params Infer(Specs& io) const {
    const Shape output = SetOutput(io);
    const float limit = std::sqrt(3 / Fan(output, 0));
    return {Distribution::kUniform, output.elements(), -limit, limit};
  }
};

struct MSRAFill : RandomFill {
  static constexpr std::string_view kName = "MSRAFill";
  static constexpr std::string_view kDoc =
      "Random float32, normal with a variance of 2 / n, where n is the size over the second "
      "dimension.";

  Params Infer(Specs& io) const {
    const Shape output = SetOutput(io);
    return {Distribution::kGaussian, output.elements(), 0, std::sqrt(2 / Fan(output, 1))};
  }
};

}  // namespace doppio::ops
