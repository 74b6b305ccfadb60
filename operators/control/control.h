// Control flow that needs no nested net: choosing rows, and stopping a run.
#pragma once

#include <variant>

#include "doppio/runtime/op/operator.h"

namespace doppio::ops {

struct Conditional {
  static constexpr std::string_view kName = "Conditional";
  static constexpr std::string_view kDoc =
      "Takes each row from A where the condition is true, and from B elsewhere. No gradient flows "
      "through it.";

  struct Params {
    DType dtype;
    Shape::Matrix size;
  };

  static void Describe(Schema& op);
  static Params Infer(Specs& io);
  static double Bytes(const Params& params);
  static Kernel Cpu(const Params& params, const CpuDevice&);
  static void Gradient(Backward&) {}
};

struct Assert {
  static constexpr std::string_view kName = "Assert";
  static constexpr std::string_view kDoc = "Stops the run with an error if an element is 0.";
  static constexpr bool kImpure = true;
  std::string error_msg;

  struct Params {
    TensorSpec x;
    std::string blob;
    std::string message;
  };

  void Describe(Schema& op);
  Params Infer(Specs& io) const;
  static Kernel Cpu(const Params& params, const CpuDevice&);
};

struct AlwaysFail {
  static constexpr bool kImpure = true;
  std::string message = "the net asks to fail";

  void Describe(Schema& op) { op.Arg("message", message, "What the error says."); }
  std::string Infer(Specs&) const { return message; }
  static Kernel Cpu(const std::string& message, const CpuDevice&);
};

}  // namespace doppio::ops
