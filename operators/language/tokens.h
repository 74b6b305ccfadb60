// The two ends of a language model: where tokens are, and how well they were predicted.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct SinusoidPositionEncoding {
  static constexpr std::string_view kName = "SinusoidPositionEncoding";
  static constexpr std::string_view kDoc =
      "Y[..., k] = amplitude * sin(position / alpha^(k / embedding_size)), with cos for an odd k.";
  int64_t embedding_size = 100;
  float alpha = 10000;
  float amplitude = 1;

  struct Params {
    int64_t positions;
    IndexType type;
    int64_t size;
    float alpha;
    float amplitude;
  };

  void Describe(Schema& op) {
    op.Input("positions", kIndices, "Usually [steps, sequences].");
    op.Output("Y", "float32, with one more axis.");
    op.Arg("embedding_size", embedding_size, "The size of that axis.").AtLeast(0);
    op.Arg("alpha", alpha, "About the ratio of the longest wavelength to the shortest.");
    op.Arg("amplitude", amplitude, "Multiplies the result.");
  }
  Params Infer(Specs& io) const {
    const InputSpec positions = io.input(0);
    Require(alpha > 0, "alpha is {}, but must be positive", alpha);
    io.SetOutput(0, DType::kFloat32, positions.shape.Append({embedding_size}));
    return {positions.shape.elements(), IndexTypeOf(positions), embedding_size, alpha, amplitude};
  }
  static double Flops(const Params& params) {
    return PerElement(3, {params.positions, params.size});
  }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward&) {}
};

struct Perplexity {
  static constexpr std::string_view kName = "Perplexity";
  static constexpr std::string_view kDoc = "Y = exp(-mean(log(X))).";

  static void Describe(Schema& op) {
    op.Input("X", kFloat32, "The probability that a model gave to each true label.");
    op.Output("Y", "A scalar.");
  }
  static int64_t Infer(Specs& io) {
    io.SetOutput(0, DType::kFloat32, {});
    return io.input(0).shape.elements();
  }
  static double Flops(int64_t count) { return PerElement(2, {count}); }
  static Kernel Cpu(int64_t count, const CpuDevice&);
};

}  // namespace doppio::ops
