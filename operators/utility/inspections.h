// Operators that watch a net: checks for values that are not finite, and statistics.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct FiniteCheck {
  static constexpr bool kImpure = true;

  struct Params {
    TensorSpec x;
    std::string blob;
    bool copies;
  };

  static Params Infer(Specs& io);
  static double Flops(const Params& params) { return PerElement(1, params.x.shape); }
  static Kernel Cpu(const Params& params, const CpuDevice& cpu);
};

struct EnforceFinite : Named<"EnforceFinite", FiniteCheck, "Fails if X has a NaN or an infinity."> {
  static void Describe(Schema& op) { op.Input("X", kFloats, "Any shape."); }
};

struct NanCheck
    : Named<"NanCheck", FiniteCheck,
            "Copies X, but fails if it has a NaN or an infinity. So does the gradient."> {
  static void Describe(Schema& op);
  static void Gradient(Backward& g) { g.Emit(kName, {g.GradOut(0)}, {g.GradIn(0)}); }
};

struct ZeroGradient {
  static constexpr std::string_view kName = "ZeroGradient";
  static constexpr std::string_view kDoc =
      "Does nothing. Caffe2 needs it for an output that no loss depends on, whose gradient here is "
      "zero by itself.";

  static void Describe(Schema& op) { op.Input("X", kAnyType, "Any shape.").ShapeOnly(); }
  static int Infer(Specs&) { return 0; }
  static Kernel Cpu(int, const CpuDevice&) {
    return {"empty", [](const Buffers&) {}};
  }
  static void Gradient(Backward&) {}
};

struct Summarize {
  static constexpr std::string_view kName = "Summarize";
  static constexpr std::string_view kDoc =
      "The minimum, maximum, mean and unbiased standard deviation of all elements.";
  bool to_file = false;

  void Describe(Schema& op);
  int64_t Infer(Specs& io) const;
  static double Flops(int64_t count) { return 6 * static_cast<double>(count); }
  static Kernel Cpu(int64_t count, const CpuDevice& cpu);
  static void Gradient(Backward&) {}
};

struct MultiClassAccuracy {
  static constexpr std::string_view kName = "MultiClassAccuracy";
  static constexpr std::string_view kDoc =
      "For each class, the share of its samples whose best score is that class's.";

  struct Params {
    Shape scores;
    IndexType labels;
  };

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static double Flops(const Params& params) { return PerElement(1, params.scores); }
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward&) {}
};

}  // namespace doppio::ops
