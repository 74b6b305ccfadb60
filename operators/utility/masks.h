// Making a mask from a set of values, and undoing masks.
#pragma once

#include "doppio/operators/checks.h"

namespace doppio::ops {

struct IsMemberOf {
  static constexpr std::string_view kName = "IsMemberOf";
  static constexpr std::string_view kDoc = "Whether each element is one of the listed values.";
  Literal value;
  std::optional<int64_t> dtype;

  struct Params {
    TensorSpec x;
    Literal members;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward&) {}
};

struct BooleanUnmask {
  static constexpr std::string_view kName = "BooleanUnmask";
  static constexpr std::string_view kDoc =
      "Undoes BooleanMask. Each position takes the next value of the first mask that is true "
      "there.";

  struct Params {
    TensorSpec y;
    Integers counts;  // Of each mask's values.
  };

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

}  // namespace doppio::ops
