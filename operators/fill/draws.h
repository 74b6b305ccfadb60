// Caffe2's other random operators: integers, float16, and a choice by weights. They run on the CPU,
// and are seeded as those of random.h are.
#pragma once

#include "doppio/operators/fill/random.h"

namespace doppio::ops {

// `count` integers from `min` to `max`, both included.
struct IntegerDraws {
  int64_t count;
  int64_t min;
  int64_t max;
};

struct UniformIntFill : Fill {
  static constexpr std::string_view kName = "UniformIntFill";
  static constexpr std::string_view kDoc = "Random int32, uniform from min to max, both included.";
  static constexpr bool kImpure = true;
  int64_t min = 0;
  int64_t max = 1;

  void Describe(Schema& op);
  IntegerDraws Infer(Specs& io) const;
  static Kernel Cpu(const IntegerDraws& draws, const CpuDevice&);
};

struct UniqueUniformFill : Fill {
  static constexpr std::string_view kName = "UniqueUniformFill";
  static constexpr std::string_view kDoc =
      "Random integers from min to max, both included, of which no two are equal.";
  static constexpr bool kImpure = true;
  std::optional<int64_t> min;
  std::optional<int64_t> max;
  int64_t dtype = static_cast<int64_t>(DType::kInt32);

  struct Params {
    IntegerDraws draws;
    DType dtype;
    int64_t avoided;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

struct Float16UniformFill {
  static constexpr std::string_view kName = "Float16UniformFill";
  static constexpr std::string_view kDoc = "UniformFill, rounded to float16.";
  static constexpr bool kImpure = true;
  UniformFill uniform;

  struct Params {
    RandomFill::Params draws;
    int inputs;
  };

  void Describe(Schema& op) { uniform.Describe(op); }
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
  static void Gradient(Backward&) {}
};

struct WeightedSample {
  static constexpr std::string_view kName = "WeightedSample";
  static constexpr std::string_view kDoc =
      "Draws a position in each row, with chances in proportion to the weights. If they are all 0, "
      "it is the first.";
  static constexpr bool kImpure = true;

  static void Describe(Schema& op);
  static Shape Infer(Specs& io);
  static double Flops(const Shape& weights) { return 2 * static_cast<double>(weights.elements()); }
  static Kernel Cpu(const Shape& weights, const CpuDevice& cpu);
};

}  // namespace doppio::ops
