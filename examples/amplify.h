// An application's own operator, with its shape rule and its gradient.
#pragma once

#include "doppio/runtime/cpu/threads.h"
#include "doppio/workspace/operators.h"

struct Amplify {
  static constexpr std::string_view kName = "Amplify";
  static constexpr std::string_view kDoc = "Y = gain * X.";
  float gain = 1;

  void Describe(doppio::Schema& op) {
    op.Input("X", doppio::kFloat32, "Any shape.");
    op.Output("Y", "Shaped like X.").InPlace({0});
    op.Arg("gain", gain, "The factor.");
  }

  struct Params {
    int64_t count;
    float gain;
  };

  Params Infer(doppio::Specs& io) const {
    const doppio::InputSpec x = io.input(0);
    io.SetOutput(0, x.dtype, x.shape);
    return {x.shape.elements(), gain};
  }

  static double Flops(const Params& params) { return static_cast<double>(params.count); }

  static void Gradient(doppio::Backward& g) { g.Emit("Amplify", {g.GradOut(0)}, {g.GradIn(0)}); }

  static doppio::Kernel Cpu(const Params& params, const doppio::CpuDevice&) {
    return {"loop", [params](const doppio::Buffers& io) {
              doppio::ParallelFor(params.count, 1, [&](doppio::Share share) {
                for (int64_t i = share.begin; i < share.end; ++i)
                  io.out<float>(0)[i] = params.gain * io.in<float>(0)[i];
              });
            }};
  }
};
