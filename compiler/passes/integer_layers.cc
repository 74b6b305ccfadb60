#include "doppio/compiler/passes/integer_layers.h"

#include <cmath>

#include "doppio/compiler/passes/pack_weights.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/operators/conv/conv_integer.h"

namespace doppio::ops {
namespace {

bool AreModest(const std::vector<float>& scales) {
  return std::ranges::all_of(scales, [](float scale) { return std::abs(scale) <= kLargestScale; });
}

bool AreFinite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// Empty, unless the constant has elements of type T: one, or one for each filter.
template <class T>
std::vector<T> ForEachFilter(const Tensor* constant, int64_t filters) {
  if (constant == nullptr || constant->dtype() != kDTypeOf<T>) return {};
  const std::span<const T> values = constant->values<T>();
  if (values.size() == 1) return std::vector(filters, values[0]);
  return std::ssize(values) == filters ? std::vector(values.begin(), values.end())
                                       : std::vector<T>();
}

// The same for an operand of arithmetic, which must also broadcast along the axis of the filters.
template <class T>
std::vector<T> AlongFilters(const Graph& graph, const IntegerLayer& layer,
                            const std::string& operand) {
  const Tensor* constant = graph.constant(operand).get();
  if (constant == nullptr) return {};
  const Shape& shape = constant->shape();
  const int spatial = layer.conv ? static_cast<int>(layer.conv->window.extents.size()) : 0;
  const int rank = layer.conv ? spatial + 2 : graph.type(layer.y()).rank.value_or(1);
  const int axis =
      shape.rank() - 1 - (layer.conv && !layer.conv->window.channels_last ? spatial : 0);
  if (shape.rank() > rank || (axis >= 0 ? shape[axis] : 1) != shape.elements()) return {};
  return ForEachFilter<T>(constant, layer.filters());
}

// Null unless it is a constant of 8 bits that is not empty.
const Tensor* IntegerConstant(const Graph& graph, const std::string& value) {
  const Tensor* w = graph.constant(value).get();
  return w != nullptr && IsEightBits(w->dtype()) && w->shape().elements() > 0 ? w : nullptr;
}

bool SetConvolution(const ConvArgs& args, const Shape& w, IntegerLayer& layer) {
  layer.conv = GeometryOf(args, w);
  if (!layer.conv || !HasModestPadding(*layer.conv)) return false;
  layer.layout = layer.conv->Filters();
  return true;
}

bool SetProduct(const Shape& w, int filter_axis, IntegerLayer& layer) {
  if (w.rank() != 2) return false;
  const int64_t n = w[filter_axis];
  const int64_t k = w[1 - filter_axis];
  layer.layout = {1, n, k, 1, filter_axis == 0 ? k : 1, filter_axis == 0 ? 1 : n};
  return true;
}

bool SetZeroPoints(const Graph& graph, const Node& node, int input, IntegerLayer& layer) {
  layer.zero_points =
      ZeroPointsOf(graph, node, input, graph.type(layer.w).dtype).value_or(std::vector<int32_t>());
  return layer.zero_points.size() == 1 || std::ssize(layer.zero_points) == layer.filters();
}

// The float32 operator that a QDQ layer stands for does not wrap around.
bool SumsFitInt32(const IntegerLayer& layer, DType weights) {
  const int lowest = weights == DType::kInt8 ? -128 : 0;
  const auto [least, most] = std::ranges::minmax(layer.zero_points);
  const int64_t largest_term = int64_t{255} * std::max(most - lowest, lowest + 255 - least);
  return layer.layout.depth() <= std::numeric_limits<int32_t>::max() / largest_term;
}

// Which axis of its weights counts the filters, for a node that is a Conv or works as an FC does.
std::optional<int> FilterAxisOf(const Graph& graph, const Node& node) {
  if (node.Is<Conv>()) return 0;
  if (node.Is("FC") || node.Is("FCTransposed"))
    return node.Arg<int64_t>("axis_w") == 1 ? std::optional(node.Is("FC") ? 0 : 1) : std::nullopt;
  if (!(node.Is("MatMul") || node.Is("BatchMatMul")) || !MultipliesRows(graph, node))
    return std::nullopt;
  return node.Arg<bool>("trans_b") ? 0 : 1;
}

bool SetQdqWeights(const Graph& graph, const Node& node, int filter_axis, IntegerLayer& layer) {
  const Node* dequantize = graph.writer(node.input(1));
  // PyTorch exports a Linear with its weights transposed after they are dequantised.
  if (dequantize != nullptr && !node.Is<Conv>() && TransposesMatrix(*dequantize)) {
    dequantize = graph.writer(dequantize->input(0));
    filter_axis = 1 - filter_axis;
  }
  if (dequantize == nullptr || !dequantize->Is("DequantizeLinear") ||
      dequantize->Arg<int64_t>("block_size") != 0)
    return false;
  layer.w = dequantize->input(0);
  const Tensor* w = IntegerConstant(graph, layer.w);
  if (w == nullptr || !(node.Is<Conv>() ? SetConvolution(node.As<Conv>()->args, w->shape(), layer)
                                        : SetProduct(w->shape(), filter_axis, layer)))
    return false;

  const Tensor* scales = FloatConstant(graph, dequantize->input(1));
  layer.scale = ForEachFilter<float>(scales, layer.filters());
  if (layer.scale.empty() || !AreModest(layer.scale) ||
      !SetZeroPoints(graph, *dequantize, 2, layer))
    return false;
  const int64_t axis = dequantize->Arg<int64_t>("axis");
  const bool per_tensor = scales->shape().elements() == 1 && layer.zero_points.size() == 1;
  return (per_tensor || axis == filter_axis || axis == filter_axis - w->shape().rank()) &&
         SumsFitInt32(layer, w->dtype());
}

std::optional<IntegerLayer> AsQdqLayer(const Graph& graph, const Node& node) {
  const std::optional<int> filter_axis = FilterAxisOf(graph, node);
  const std::optional<QuantizedBytes> x =
      filter_axis ? BeforeDequantizing(graph, node.input(0)) : std::nullopt;
  if (!x || KeepsFloat32(graph, node)) return std::nullopt;
  IntegerLayer layer = {.nodes = {&node}, .x = x->bytes, .quantization = x->quantization};
  if (!SetQdqWeights(graph, node, *filter_axis, layer)) return std::nullopt;
  if (node.Is("FC") || node.Is("FCTransposed")) layer.axis = node.Arg<int64_t>("axis");
  if (node.input_count() > 2) {
    layer.shift = ForEachFilter<float>(FloatConstant(graph, node.input(2)), layer.filters());
    if (layer.shift.empty() || !AreFinite(layer.shift)) return std::nullopt;
  }
  return layer;
}

std::optional<IntegerLayer> AsIntegerProduct(const Graph& graph, const Node& node) {
  IntegerLayer layer = {.nodes = {&node}, .x = node.input(0), .w = node.input(1)};
  const Tensor* w = IntegerConstant(graph, layer.w);
  const auto* conv = node.As<ConvInteger>();
  if (w == nullptr ||
      !(conv != nullptr ? SetConvolution(conv->args, w->shape(), layer)
                        : SetProduct(w->shape(), /*filter_axis=*/1, layer)) ||
      !SetZeroPoints(graph, node, 3, layer))
    return std::nullopt;
  layer.scale.assign(layer.filters(), 1);

  const Node* writer = graph.writer(layer.x);
  if (writer != nullptr && writer->Is("DynamicQuantizeLinear") && node.input_count() > 2 &&
      writer->def().output_size() == 3 && writer->output(0) == layer.x &&
      writer->output(2) == node.input(2)) {
    layer.dynamic = writer;
    layer.x = writer->input(0);
    return layer;
  }
  const std::optional<int32_t> zero_point =
      UnsignedZeroPointOf(graph, node, 2, graph.type(layer.x).dtype);
  if (!zero_point) return std::nullopt;
  layer.quantization.zero_point = *zero_point;
  return layer;
}

// A layer whose nodes are being collected.
struct GrowingLayer {
  // What its last node gives. Only a kResult can be replaced.
  enum Stage : uint8_t { kSums, kUnscaled, kResult };

  IntegerLayer layer;
  Stage stage;

  // Adds the only reader of its result, if that is the next part of a layer.
  bool Take(const Graph& graph, const Node& node) {
    if (node.Is("Cast")) {
      if (stage != kSums || node.input(0) != layer.y() ||
          graph.type(node.output()).dtype != DType::kFloat32)
        return false;
      stage = layer.dynamic != nullptr ? kUnscaled : kResult;
    } else if (!IsArithmetic(node) ||
               !TakeOperand(graph, node, node.input(node.input(0) == layer.y() ? 1 : 0))) {
      return false;
    }
    layer.nodes.push_back(&node);
    return true;
  }

 private:
  bool TakeOperand(const Graph& graph, const Node& node, const std::string& operand) {
    if (stage == kUnscaled) return node.Is<Mul>() && TakeDynamicScale(graph, operand);
    if (!node.Is<Add>()) return false;
    if (stage == kSums) {
      if (!layer.bias.empty()) return false;
      layer.bias = AlongFilters<int32_t>(graph, layer, operand);
      return !layer.bias.empty();
    }
    std::vector<float> shift = AlongFilters<float>(graph, layer, operand);
    if (!layer.shift.empty() || shift.empty() || !AreFinite(shift)) return false;
    layer.shift = std::move(shift);
    return true;
  }

  // X's scale, perhaps times those of the weights.
  bool TakeDynamicScale(const Graph& graph, const std::string& factor) {
    const std::string& of_x = layer.dynamic->output(1);
    if (factor != of_x) {
      const Node* product = graph.writer(factor);
      if (product == nullptr || !product->Is<Mul>() || !IsArithmetic(*product)) return false;
      const int other = product->input(0) == of_x ? 1 : 0;
      if (product->input(1 - other) != of_x) return false;
      layer.scale = AlongFilters<float>(graph, layer, product->input(other));
      if (layer.scale.empty() || !AreModest(layer.scale)) return false;
    }
    stage = kResult;
    return true;
  }
};

}  // namespace

std::vector<IntegerLayer> FindIntegerLayers(const Graph& graph) {
  std::vector<GrowingLayer> growing;
  internal::NameMap<size_t> by_result;
  for (const Node& node : graph.nodes()) {
    const bool gives_sums = node.Is("MatMulInteger") || node.Is<ConvInteger>();
    if (std::optional<IntegerLayer> layer =
            gives_sums ? AsIntegerProduct(graph, node) : AsQdqLayer(graph, node)) {
      by_result[node.output()] = growing.size();
      growing.push_back(
          {std::move(*layer), gives_sums ? GrowingLayer::kSums : GrowingLayer::kResult});
      continue;
    }
    for (const std::string& input : node.def().input()) {
      const auto found = by_result.find(input);
      if (found == by_result.end() || graph.uses(input) != 1) continue;
      if (const size_t index = found->second; growing[index].Take(graph, node)) {
        by_result[node.output()] = index;
        break;
      }
    }
  }
  std::vector<IntegerLayer> layers;
  for (GrowingLayer& grown : growing) {
    if (grown.stage == GrowingLayer::kResult) layers.push_back(std::move(grown.layer));
  }
  return layers;
}

}  // namespace doppio::ops
