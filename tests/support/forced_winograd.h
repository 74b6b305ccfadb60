// Conv and its gradients, with the Winograd tiles that `points` asks for.
#pragma once

#include "doppio/operators/winograd/winograd.h"
#include "doppio/tests/support/conv_layer.h"
#include "doppio/workspace/operators.h"

namespace doppio::test {

template <bool kBackward>
struct ForcedWinograd {
  static constexpr std::string_view kName = kBackward ? "TestWinogradGradient" : "TestWinograd";
  static constexpr std::string_view kDoc = "For tests.";
  ops::ConvArgs args;
  int64_t points = 0;

  using Plan = std::pair<ops::Convolution, int64_t>;

  // As OperatorCase::op. It registers the operator.
  static std::string Line(const Layer& layer, int64_t points) {
    if (!IsOperator(kName)) RegisterOperator<ForcedWinograd>();
    return fmt::format("{}{} points={}", kName, layer.Args(), points);
  }

  void Describe(Schema& op) {
    args.Describe(op);
    op.OptionalInput(kBackward ? "dY" : "b", kFloat32, "");
    op.Outputs("results", "");
    op.Arg("points", points, "");
  }

  Plan Infer(Specs& io) const {
    const ops::Convolution conv = args.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, DType::kFloat32,
                 kBackward ? io.input(1).shape : conv.window.OutputShape(conv.filters));
    io.SetOutput(1, DType::kFloat32, io.input(0).shape);
    return {conv, points};
  }

  static Kernel Cpu(const Plan& plan, const CpuDevice& cpu) {
    return kBackward ? ops::PrepareWinogradGradients(plan.first, plan.second, /*with_dx=*/true, cpu)
                     : ops::PrepareWinogradConv(plan.first, plan.second, cpu);
  }
};

}  // namespace doppio::test
