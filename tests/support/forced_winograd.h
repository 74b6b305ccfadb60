// Conv and its gradients, with the Winograd tiles that `points` asks for.
#pragma once

#include "doppio/kernels/chain/chain.h"
#include "doppio/kernels/winograd/winograd.h"
#include "doppio/operators/conv/conv.h"
#include "doppio/tests/support/conv_layer.h"
#include "doppio/workspace/operators.h"

namespace doppio::test {

struct WinogradTile {
  int64_t kernel;
  int64_t stride;
  int64_t points;
};

// Every tile that the cost model can choose.
inline std::vector<WinogradTile> WinogradTiles() {
  std::vector<WinogradTile> tiles = {{3, 1, 4}, {3, 1, 6}, {3, 1, 8}, {5, 1, 6}, {5, 1, 8}};
  for (int64_t kernel = 3; kernel <= 7; ++kernel) {
    for (int64_t points = kernel < 7 ? 4 : 6; points <= 8; points += 2)
      tiles.push_back({kernel, 2, points});
  }
  return tiles;
}

template <bool kBackward>
struct ForcedWinograd {
  static constexpr std::string_view kName = kBackward ? "TestWinogradGradient" : "TestWinograd";
  static constexpr std::string_view kDoc = "For tests.";
  ops::ConvArgs args;
  int64_t points = 0;

  using Params = std::pair<ops::Convolution, int64_t>;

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

  Params Infer(Specs& io) const {
    const ops::Convolution conv = args.Resolve(io.input(0), io.input(1));
    io.SetOutput(0, DType::kFloat32,
                 kBackward ? io.input(1).shape : conv.window.OutputShape(conv.filters));
    io.SetOutput(1, DType::kFloat32, io.input(0).shape);
    return {conv, points};
  }

  static Kernel Cpu(const Params& params, const CpuDevice& cpu) {
    using ops::Chain;
    using enum ops::ConvPass;
    const auto prepare = [&](ops::ConvPass pass) {
      return PrepareWinogradPass(pass, params.first, params.second, cpu);
    };
    if (!kBackward) return prepare(kForward);
    Chain chain;
    chain.Add(prepare(kFilterGradient), {ops::In(0), ops::In(2)}, {ops::Out(0)});
    chain.Add(prepare(kInputGradient), {ops::In(1), ops::In(2)}, {ops::Out(1)});
    return chain.Finish("Winograd");
  }
};

}  // namespace doppio::test
