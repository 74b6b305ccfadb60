#include "doppio/benchmarks/benchmark_net/random_weights.h"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "doppio/base/log.h"
#include "doppio/base/text.h"
#include "doppio/benchmarks/benchmark_net/advised_error.h"
#include "doppio/benchmarks/benchmark_net/inputs.h"
#include "doppio/benchmarks/benchmark_net/weight_shapes.h"
#include "doppio/runtime/net/dataflow.h"
#include "doppio/runtime/tensor/quantized_tensor.h"

namespace doppio::benchmark_net {
namespace {

// For each operator, the mean square that its first input is expected to have, if every layer makes
// that of its output 1. Scaling a layer's weights by it keeps a deep net from overflowing, and from
// decaying to denormals, which are slow.
std::vector<double> MeanSquares(const NetDef& net) {
  std::map<std::string, double> expected;
  const auto of = [&](const std::string& blob) {
    return expected.try_emplace(blob, 1).first->second;
  };
  std::vector<double> squares;
  for (const OperatorDef& op : net.op()) {
    const std::string& type = op.type();
    const std::optional<WeightRule> rule = WeightRuleOf(op);
    double square = squares.emplace_back(op.input_size() > 0 ? of(op.input(0)) : 1);
    if ((rule && rule->has_width()) || type.ends_with("Norm")) {
      square = 1;
    } else if (type.ends_with("Relu")) {
      square -= std::min(square, 1.0) / 2;  // A sum of many residual blocks is mostly positive.
    } else if (!rule && (type == "Sum" || type == "Add")) {
      for (int k = 1; k < op.input_size(); ++k) square += of(op.input(k));
    }
    for (const std::string& output : op.output()) expected[output] = std::clamp(square, 0.25, 1e12);
  }
  return squares;
}

// The products that add up to one output.
double FanIn(const MissingWeight& matrix) {
  return static_cast<double>(std::max<int64_t>(matrix.spec.shape.elements() / matrix.width, 1));
}

Tensor FloatWeight(const MissingWeight& weight, double mean_square, std::mt19937_64& random) {
  // The values are uniform, within `radius` of `centre`.
  double centre = 0;
  double radius = 0.1;
  if (weight.operand == Operand::kMatrix) radius = std::sqrt(3 / (FanIn(weight) * mean_square));
  if (weight.operand == Operand::kTable) radius = std::sqrt(3);
  if (weight.operand == Operand::kScale) centre = 1;
  if (weight.operand == Operand::kSlope) centre = 0.25;
  Tensor tensor = RandomTensor(weight.spec, random);
  TypeList<float, double>().Visit(tensor.dtype(), [&]<class T>(const T&) {
    for (T& value : tensor.values<T>()) value = static_cast<T>(centre + radius * value);
  });
  return tensor;
}

// The net fixes the scale of the output. That of the matrix is chosen so that the output's integers
// spread as the input's do. A bias is 0.
Tensor QuantizedWeight(const MissingWeight& weight, const OperatorDef& op,
                       std::mt19937_64& random) {
  if (weight.operand == Operand::kBias) return {weight.spec.dtype, weight.spec.shape};
  constexpr double kDeviationOfBytes = 26;
  const auto y_scale = std::ranges::find(op.arg(), "Y_scale", &Argument::name);
  const double gain =
      (y_scale == op.arg().end() ? 1.0 : y_scale->f()) / weight.x.quantization.scale;
  const double scale = gain / (kDeviationOfBytes * std::sqrt(FanIn(weight)));
  Tensor tensor;
  tensor.Resize(
      internal::QuantizedSpec({DType::kUInt8, weight.spec.shape}, scale, /*zero_point=*/128));
  // A bell curve, as in a trained model: without VNNI, many large weights take a slower kernel.
  for (uint8_t& value : std::span(static_cast<uint8_t*>(tensor.data()), tensor.spec().bytes())) {
    const auto bytes = std::bit_cast<std::array<uint8_t, 8>>(random());
    value = static_cast<uint8_t>(std::accumulate(bytes.begin(), bytes.end(), 7) / 8);
  }
  return tensor;
}

void RefuseWithoutShapes(const std::vector<std::string>& blobs, std::string_view why) {
  if (blobs.empty()) return;
  const size_t shown = std::min<size_t>(blobs.size(), 6);
  const std::string more =
      shown < blobs.size() ? fmt::format(" or {} more", blobs.size() - shown) : "";
  throw AdvisedError(
      Error(fmt::format("no shape for '{}'{} follows from the net: {}",
                        internal::Join(std::span(blobs).first(shown), "', '"), more, why)),
      "Give data with --input and --input_dims, and weights with --init_net or --weights; with "
      "--allow_incomplete the other weights are random.");
}

}  // namespace

bool AllowsRandomWeights(const Settings& settings, const NetDef& init) {
  return settings.allow_incomplete ||
         (settings.weights.empty() && settings.init_net.empty() && init.op_size() == 0);
}

std::optional<Profile::RandomWeights> FeedRandomWeights(const Settings& settings, const NetDef& net,
                                                        Workspace& workspace) {
  std::vector<std::string> missing = internal::FreeInputs(net);
  std::erase_if(missing, [&](const std::string& name) { return workspace.HasBlob(name); });
  if (missing.empty()) return std::nullopt;
  WeightShapes shapes(net, workspace, settings.dimensions);
  std::set<std::string> covered;
  for (const MissingWeight& weight : shapes.Weights()) covered.insert(weight.name);
  if (covered.empty()) return std::nullopt;  // Creating the net names what it lacks.
  std::erase_if(missing, [&](const std::string& name) { return covered.contains(name); });
  RefuseWithoutShapes(missing, "only the weights of plain layers can be made up");

  try {
    shapes.Solve();
  } catch (const internal::OperatorError& error) {
    throw AdvisedError(
        error,
        "The weights are made up, and no widths were found that fit. Check --input_dims, "
        "or give widths as in --dim conv1_w=64.");
  }
  const std::vector<MissingWeight> weights = shapes.Weights();
  for (const MissingWeight& weight : weights) {
    if (weight.spec.dtype == DType::kUndefined) missing.push_back(weight.name);
  }
  RefuseWithoutShapes(missing, "it depends on a shape that only a run would give");

  // The ranks of --data_parallel draw different inputs, but need the same weights.
  std::mt19937_64 random(~settings.seed);
  const std::vector<double> squares = MeanSquares(net);
  Profile::RandomWeights made = {.tensors = std::ssize(weights),
                                 .assumed_sizes = shapes.AssumedSizes()};
  for (const MissingWeight& weight : weights) {
    made.elements += weight.spec.shape.elements();
    workspace.FeedBlob(weight.name, IsQuantized(weight.spec.dtype)
                                        ? QuantizedWeight(weight, net.op(weight.op), random)
                                        : FloatWeight(weight, squares[weight.op], random));
  }
  // A CSV file, a trace and the other side of --vs have no place to say so.
  if (!made.assumed_sizes.empty() && !settings.is_sweep_point)
    internal::Warn(
        fmt::format("{} lacks weights, so its layers' widths are assumed", settings.net));
  return made;
}

}  // namespace doppio::benchmark_net
