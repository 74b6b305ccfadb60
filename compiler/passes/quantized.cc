#include "doppio/compiler/passes/quantized.h"

#include "doppio/compiler/passes/evaluate.h"

namespace doppio::ops {
namespace {

bool IsQuantizationOperator(const Node& node) {
  return node.Is("QuantizeLinear") || node.Is("DequantizeLinear") || node.Is("MatMulInteger") ||
         node.Is("ConvInteger");
}

// Scales, zero points and biases have to be constants, but the weights must stay integers.
void FoldAllButWeights(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    if (node.Is("DequantizeLinear")) {
      const internal::ValueType& type = graph.type(node.input(0));
      if (IsEightBits(type.dtype) && type.rank >= 2) return false;
    }
    return FoldIfConstant(graph, node);
  });
}

}  // namespace

void MakeIntegerLayers(Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), IsQuantizationOperator)) return;
  // Each stage leaves the conversions that it has bypassed, and those would count as readers.
  for (const internal::Pass stage : {FoldAllButWeights, MergeDuplicates, DequantizeLate,
                                     QuantizeEarly, MakeByteTables, PackIntegerLayers}) {
    stage(graph);
    DropDeadOperators(graph);
  }
}

std::optional<std::vector<int32_t>> ZeroPointsOf(const Graph& graph, const Node& node, int input,
                                                 DType dtype) {
  if (input >= node.input_count()) return std::vector<int32_t>{0};
  const Tensor* constant = graph.constant(node.input(input)).get();
  if (constant == nullptr || constant->dtype() != dtype) return std::nullopt;
  return kEightBitIntegers.Visit(dtype, [&]<class T>(T) {
    return std::vector<int32_t>(constant->values<T>().begin(), constant->values<T>().end());
  });
}

std::optional<int32_t> UnsignedZeroPointOf(const Graph& graph, const Node& node, int input,
                                           DType dtype) {
  const std::optional<std::vector<int32_t>> zero_points =
      IsEightBits(dtype) ? ZeroPointsOf(graph, node, input, dtype) : std::nullopt;
  if (!zero_points || zero_points->size() != 1) return std::nullopt;
  return zero_points->front() + UnsignedShift(dtype);
}

std::optional<QuantizedBytes> BeforeDequantizing(const Graph& graph, const std::string& value) {
  const Node* writer = graph.writer(value);
  if (writer == nullptr || !writer->Is<DequantizeTensor>()) return std::nullopt;
  return QuantizedBytes{writer->input(0), writer->As<DequantizeTensor>()->x.value()};
}

std::string Unsigned(Graph& graph, const std::string& value) {
  if (graph.type(value).dtype != DType::kInt8) return value;
  if (const Node* writer = graph.writer(value); writer != nullptr && writer->Is<FlipSign>())
    return writer->input(0);
  std::string bytes = graph.NewValue(value + "/uint8");
  graph.Emit(MakeOperator(FlipSign::kName, {value}, {bytes}));
  return bytes;
}

OperatorDef Retyped(const Node& node, std::string_view type) {
  OperatorDef def = MakeOperator(type, {node.input(0)}, {node.output()});
  const std::vector<internal::ArgInfo>& declared = node.op().signature().args;
  for (const Argument& arg : node.def().arg()) {
    // An argument that the node ignores must not pass for one of the new operator's.
    if (std::ranges::count(declared, arg.name(), &internal::ArgInfo::name) > 0)
      *def.add_arg() = arg;
  }
  return def;
}

void EmitWithChannelsLast(Graph& graph, OperatorDef def, int rank,
                          std::vector<internal::SourceOp> sources) {
  const std::string x = def.input(0);
  const std::string y = def.output(0);
  internal::ResetArgument(def, "order").set_s("NHWC");
  def.set_input(0, graph.NewValue(x + "/nhwc"));
  def.set_output(0, graph.NewValue(y + "/nhwc"));
  graph.Emit(MakeReorder<ToChannelsLast>(x, def.input(0), rank));
  graph.Emit(def, std::move(sources));
  graph.Emit(MakeReorder<ToChannelsFirst>(def.output(0), y, rank));
}

std::vector<internal::SourceOp> SourcesOf(const std::vector<const Node*>& nodes) {
  std::vector<internal::SourceOp> sources;
  for (const Node* node : nodes)
    sources.insert(sources.end(), node->sources().begin(), node->sources().end());
  return sources;
}

}  // namespace doppio::ops
