// Finds the types and ranks of a graph's values. Operators can only infer from whole shapes, so
// they are shown a sample: the inputs that were fed. Where that ends, at a value whose shape only a
// run can tell, rules for the operators that the passes know take over.
#include "doppio/compiler/fused/packed.h"
#include "doppio/compiler/fused/quantized.h"
#include "doppio/compiler/fused/quantized_layers.h"
#include "doppio/compiler/fused/reorder.h"
#include "doppio/compiler/fused/sparse.h"
#include "doppio/compiler/graph/graph.h"
#include "doppio/operators/conv/conv.h"
#include "doppio/operators/elementwise/activations.h"
#include "doppio/operators/elementwise/binary.h"
#include "doppio/operators/elementwise/casts.h"
#include "doppio/operators/elementwise/sum.h"
#include "doppio/operators/elementwise/unary.h"
#include "doppio/operators/linear/fc.h"
#include "doppio/operators/math/functions.h"
#include "doppio/operators/movement/identities.h"
#include "doppio/operators/movement/shapes.h"
#include "doppio/operators/norm/batch_norm.h"

namespace doppio::internal {
namespace {

std::optional<int> RankOfReshape(const Graph& graph, const Node& node) {
  if (node.input_count() > 1) {
    const Constant& sizes = graph.constant(node.input(1));
    return sizes ? std::optional<int>(sizes->shape().elements()) : std::nullopt;
  }
  const auto& sizes = node.Arg<std::optional<Integers>>("shape");
  return sizes ? std::optional<int>(sizes->size()) : std::nullopt;
}

// Nothing, unless it is an operator of quantised models.
std::optional<ValueType> QuantizedTypeByRule(const Graph& graph, const Node& node) {
  using namespace ops;
  const ValueType& x = graph.type(node.input(0));
  if (node.Is("QuantizeLinear")) {
    if (node.input_count() > 2) return ValueType{graph.type(node.input(2)).dtype, x.rank};
    return ValueType{node.Arg<std::optional<int64_t>>("dtype") ? DType::kUndefined : DType::kUInt8,
                     x.rank};
  }
  if (node.Is("DequantizeLinear") || node.Is<DequantizeTensor>())
    return ValueType{DType::kFloat32, x.rank};
  if (node.Is<FlipSign>())
    return ValueType{x.dtype == DType::kInt8 ? DType::kUInt8 : DType::kInt8, x.rank};
  if (MapsQuantizedElements(node)) return ValueType{DType::kUInt8, x.rank};
  if (const Cast* cast = node.As<Cast>(); cast != nullptr && node.input_count() == 1) {
    const auto to = [&] { return cast->to ? TypeNamed(*cast->to) : DType::kFloat32; };
    return ValueType{node.op().WithErrorContext(to), x.rank};
  }
  const auto* conv = node.As<QuantizedConv>();
  if (conv == nullptr || conv->y.get() || node.input_count() > PackedLayer::kResidual)
    return std::nullopt;
  return ValueType{DType::kFloat32, x.rank};
}

// Of the node's first output.
ValueType TypeByRule(const Graph& graph, const Node& node) {
  using namespace ops;
  constexpr DType kFloat = DType::kFloat32;
  const ValueType& x = graph.type(node.input(0));
  if (node.Is<Conv, ConvTranspose>()) return {kFloat, graph.type(node.input(1)).rank};
  if (node.Is<ToChannelsFirst, ToChannelsLast>()) return {x.dtype, node.Arg<int64_t>("rank")};
  if (node.Is<PackedConv, PackedFC, SparseConv, SparseFC>() &&
      node.input_count() == PackedLayer::kResidual) {
    if (const auto* conv = node.As<PackedConv>())
      return {kFloat,
              graph.type(node.input(1)).rank.value() - (conv->on_gpu.plain_weights ? 0 : 1)};
    if (node.Is<SparseConv>()) return {kFloat, kImageRank};
    if (node.Is<SparseFC>() && node.As<SparseFC>()->flatten) return {kFloat, 2};
    const int64_t axis = node.Arg<int64_t>("axis");
    if (axis >= 0) return {kFloat, axis + 1};
    if (axis == -1) return {kFloat, x.rank};
  }
  if (const std::optional<ValueType> type = QuantizedTypeByRule(graph, node)) return *type;
  if (node.Is<FC, FCTransposed>()) return {kFloat};
  if (node.Is<SpatialBN, AffineChannel, PRelu>()) return {kFloat, x.rank};
  if (IsUnaryFunction(node)) return {x.dtype != DType::kUndefined ? x.dtype : kFloat, x.rank};
  // A detector's heads come after the regions, whose number only a run can tell.
  for (const char* type : {"RoIAlign", "RoIAlignRotated", "RoIPool", "ResizeNearest"}) {
    if (node.Is(type)) return {kFloat, kImageRank};
  }
  if (node.Is("MaxPool") || node.Is("AveragePool")) return {kFloat, x.rank};
  if (node.Is<Add, Sub, Mul, Div, Sum>() && node.input_count() > 1) {
    const ValueType& b = graph.type(node.input(1));
    const DType dtype = x.dtype != DType::kUndefined ? x.dtype : b.dtype;
    if (node.Is<Sum>() || node.Arg<bool>("broadcast")) return {dtype, x.rank};
    return {dtype, x.rank && b.rank ? std::max(x.rank, b.rank) : std::nullopt};
  }
  if (node.def().type() == "Reshape") return {x.dtype, RankOfReshape(graph, node)};
  if (node.def().type() == "Flatten") return {x.dtype, 2};
  return {IsView(node.op()) ? x.dtype : DType::kUndefined};
}

}  // namespace

bool IsView(const ParsedOp& op) {
  return op.As<ops::Alias>() != nullptr || op.As<ops::StopGradient>() != nullptr ||
         (!op.outputs().empty() && op.signature().output(0).reshapes);
}

bool IsUnaryFunction(const Node& node) {
  const auto is_among = [&]<class... F>(ops::List<F...>) { return node.Is<ops::Unary<F>...>(); };
  return is_among(ops::formula::kFunctions) || is_among(ops::formula::kRareFunctions);
}

bool MapsQuantizedElements(const Node& node) {
  return node.Is<ops::QuantizeTensor, ops::DequantizeTensor, ops::FlipSign, ops::LookUpBytes>();
}

// A value stays the same when a pass gives it another writer, so what is known of it only grows.
void Graph::InferTypes(const Node& node) {
  const auto is_known = [&](const std::string& name) {
    return type(name).rank && values_.at(name).sample.spec.dtype != DType::kUndefined;
  };
  if (std::ranges::all_of(node.def().output(), is_known)) return;
  if (node.def().type() == "If") return InferThroughBranches(node);
  InferFromSamples(node);
  if (node.input_count() == 0) return;
  const ValueType by_rule = TypeByRule(*this, node);
  ValueType& known = values_.at(node.output()).type;
  if (known.dtype == DType::kUndefined) known.dtype = by_rule.dtype;
  if (!known.rank) known.rank = by_rule.rank;
}

bool Graph::InferFromSamples(const Node& node) try {
  std::vector<InferredInput> inputs;
  for (const std::string& name : node.def().input()) {
    const Value& value = values_.at(name);
    const InferredOutput& sample = value.sample;
    if (sample.spec.dtype == DType::kUndefined) return false;
    inputs.push_back({{sample.spec}, sample.values ? &*sample.values : value.constant.get()});
  }
  std::vector<InferredOutput> outputs = node.op().InferWithValues(inputs).outputs;

  // The ranks of a built-in operator's outputs follow from those of its inputs, and from the
  // lengths of the lists that it reads, which are fixed only if those are constant or come from
  // shapes alone. An application's operator may choose them by size, as Squeeze with all=1 does.
  const bool by_size = node.Is<ops::Squeeze>() && node.As<ops::Squeeze>()->all;
  bool ranks_hold = node.op().entry().pure;
  bool from_shapes = node.op().pure();
  for (int i = 0; i < node.input_count(); ++i) {
    const Value& input = values_.at(node.input(i));
    ranks_hold &= input.type.rank.has_value();
    if (input.constant) continue;
    ranks_hold &= !(inputs[i].values_used || by_size) || input.from_shapes;
    // Only an operator such as Shape gives values for an input that has none.
    const bool reads_shape = !inputs[i].values && !outputs.empty() && outputs[0].values;
    from_shapes &= !inputs[i].values_used && (input.from_shapes || reads_shape);
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    Value& value = values_.at(node.output(i));
    value.type.dtype = outputs[i].spec.dtype;
    if (outputs[i].late) continue;
    if (ranks_hold) value.type.rank = outputs[i].spec.shape.rank();
    value.from_shapes = from_shapes && ranks_hold;
    value.sample = std::move(outputs[i]);
  }
  return true;
} catch (const ValuesUnknown&) {
  return false;
}

}  // namespace doppio::internal
