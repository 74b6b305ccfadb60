// Keeps activations in 8 bits through the operators that move, select or average their elements.
#include <set>

#include "doppio/base/lists.h"
#include "doppio/compiler/passes/precision.h"
#include "doppio/compiler/passes/quantized.h"

namespace doppio::ops {
namespace {

// That of a QuantizeLinear or a DequantizeLinear whose integers are `dtype`, once they are uint8.
// Nothing, unless it is one constant for the whole tensor, with an ordinary scale.
std::optional<Quantization> PerTensorQuantization(const Graph& graph, const Node& node,
                                                  DType dtype) {
  const Tensor* scales = FloatConstant(graph, node.input(1));
  const std::optional<int32_t> zero_point = UnsignedZeroPointOf(graph, node, 2, dtype);
  if (scales == nullptr || scales->shape().elements() != 1 || !zero_point ||
      node.Arg<int64_t>("block_size") != 0)
    return std::nullopt;
  const float scale = scales->values<float>()[0];
  if (!(scale >= 1 / kLargestScale && scale <= kLargestScale)) return std::nullopt;
  return Quantization{scale, *zero_point};
}

// Has `emit` write uint8, and gives that to `value`, whose type is `dtype`.
void EmitAsUnsigned(Graph& graph, const std::string& value, DType dtype,
                    const std::function<void(const std::string& bytes)>& emit) {
  if (dtype == DType::kUInt8) return emit(value);
  const std::string bytes = graph.NewValue(value + "/uint8");
  emit(bytes);
  graph.Emit(MakeOperator(FlipSign::kName, {bytes}, {value}));
}

bool LowerQuantizeLinear(Graph& graph, const Node& node) {
  const DType dtype = graph.type(node.output()).dtype;
  const std::optional<Quantization> y = PerTensorQuantization(graph, node, dtype);
  if (!y) return false;
  EmitAsUnsigned(graph, node.output(), dtype, [&](const std::string& bytes) {
    OperatorDef def = MakeOperator(QuantizeTensor::kName, {node.input(0)}, {bytes});
    QuantizationArgs::Set(def, QuantizationArgs::kY, *y);
    graph.Emit(std::move(def), node.sources());
  });
  return true;
}

bool LowerDequantizeLinear(Graph& graph, const Node& node) {
  const std::string& integers = node.input(0);
  const std::optional<Quantization> x =
      PerTensorQuantization(graph, node, graph.type(integers).dtype);
  if (!x || graph.constant(integers)) return false;
  OperatorDef def =
      MakeOperator(DequantizeTensor::kName, {Unsigned(graph, integers)}, {node.output()});
  QuantizationArgs::Set(def, QuantizationArgs::kX, *x);
  graph.Emit(std::move(def), node.sources());
  return true;
}

// Whether a pool has a kernel for bytes.
bool CanPoolBytes(const Graph& graph, const Node& pool) {
  const auto dilates = [](const Argument& arg) {
    return arg.name().starts_with("dilation") &&
           (arg.i() > 1 || std::ranges::any_of(arg.ints(), [](int64_t step) { return step > 1; }));
  };
  // The kernel's divisor would also count what hangs over the padding.
  if (pool.Is<AveragePool>() && pool.Arg<bool>("count_include_pad") &&
      (pool.Arg<bool>("ceil_mode") || pool.As<AveragePool>()->window_args.rounds_up()))
    return false;
  return IsImageRank(graph.type(pool.input(0)).rank.value_or(0)) && pool.def().output_size() == 1 &&
         std::ranges::none_of(pool.def().arg(), dilates) && !KeepsFloat32(graph, pool);
}

// Emits the quantised pool `def`, in the order of `pool`.
void EmitPool(Graph& graph, const Node& pool, OperatorDef def,
              std::vector<internal::SourceOp> sources) {
  if (pool.Arg<std::string>("order") == "NHWC")
    return graph.Emit(std::move(def), std::move(sources));
  EmitWithChannelsLast(graph, std::move(def), graph.type(pool.input(0)).rank.value(),
                       std::move(sources));
}

// The node that makes `value` from uint8, element by element and in the same order of size.
const Node* DecoderOf(const Graph& graph, const std::string& value) {
  const Node* node = graph.writer(value);
  const bool decodes =
      node != nullptr && (node->Is<DequantizeTensor>() ||
                          (node->Is<FlipSign>() && graph.type(value).dtype == DType::kInt8));
  return decodes ? node : nullptr;
}

// The sign's flip is told apart by a scale that no DequantizeTensor has.
Quantization QuantizationOf(const Node& decoder) {
  const auto* dequantize = decoder.As<DequantizeTensor>();
  return dequantize != nullptr ? dequantize->x.value()
                               : Quantization{0, UnsignedShift(DType::kInt8)};
}

bool PadsWithZeros(const Graph& graph, const Node& pad) {
  const Tensor* value = pad.input_count() > 1 ? graph.constant(pad.input(1)).get() : nullptr;
  return value != nullptr && value->shape().elements() == 1 &&
         *value == Tensor(graph.type(pad.input(0)).dtype, value->shape());
}

// Whether each element of its outputs is one of its inputs', or 0.
bool SelectsElements(const Graph& graph, const Node& node) {
  constexpr std::array<std::string_view, 11> kMovers = {
      "ChannelShuffle", "Concat",       "DepthToSpace", "ExpandDims",   "Flatten",  "Gather",
      "Reshape",        "SpaceToDepth", "Squeeze",      "StridedSlice", "Transpose"};
  if (node.Is("Split")) return true;
  if (node.hidden() || node.def().output_size() != 1) return false;
  if (node.Is<MaxPool>()) return CanPoolBytes(graph, node);
  if (node.Is("Pad")) return PadsWithZeros(graph, node);
  if (const Resize* resize = node.As<Resize>()) {
    return resize->mode == "nearest" &&
           resize->coordinate_transformation_mode != "tf_crop_and_resize";
  }
  return internal::Contains(kMovers, node.def().type());
}

// Emits `def`, which is such a node with uint8 for its inputs and outputs, as an operator for
// bytes.
void EmitOnBytes(Graph& graph, const Node& node, OperatorDef def) {
  if (node.Is<Resize>()) def.set_type(std::string(ResizeBytes::kName));
  if (!node.Is<MaxPool>()) return graph.Emit(std::move(def), node.sources());
  // A maximum needs no Quantization, since larger integers stand for larger numbers.
  OperatorDef pool = Retyped(node, QuantizedMaxPool::kName);
  pool.set_input(0, def.input(0));
  pool.set_output(0, def.output(0));
  EmitPool(graph, node, std::move(pool), node.sources());
}

// ONNX's MaxPool and Resize of bytes are translated with a Cast on either side.
bool DropCastsAround(Graph& graph, const Node& cast) {
  const Node* node = graph.writer(cast.input(0));
  if (node == nullptr || !node->Is<MaxPool, Resize>() || !SelectsElements(graph, *node))
    return false;
  const Node* widen = graph.writer(node->input(0));
  const DType dtype = graph.type(cast.output()).dtype;
  if (widen == nullptr || !widen->Is("Cast") || !IsEightBits(dtype) ||
      graph.type(widen->input(0)).dtype != dtype)
    return false;
  OperatorDef def = node->def();
  def.set_input(0, Unsigned(graph, widen->input(0)));
  EmitAsUnsigned(graph, cast.output(), dtype, [&](const std::string& bytes) {
    def.set_output(0, bytes);
    EmitOnBytes(graph, *node, def);
  });
  return true;
}

// Has the node work on bytes, and decodes its outputs instead of its inputs.
bool MoveBeforeDecoder(Graph& graph, const Node& node) {
  const Node* decoder = node.input_count() > 0 ? DecoderOf(graph, node.input(0)) : nullptr;
  if (decoder == nullptr || !SelectsElements(graph, node)) return false;
  OperatorDef def = node.def();
  for (int i = 0; i < (node.Is("Concat") ? node.input_count() : 1); ++i) {
    const Node* own = DecoderOf(graph, node.input(i));
    if (own == nullptr || QuantizationOf(*own) != QuantizationOf(*decoder)) return false;
    def.set_input(i, own->input(0));
  }
  for (std::string& output : *def.mutable_output()) output = graph.NewValue(output + "/uint8");
  if (node.Is("Pad")) {
    const auto zero = static_cast<uint8_t>(QuantizationOf(*decoder).zero_point);
    def.set_input(1, graph.NewConstant(node.input(1), Tensor::Of<uint8_t>({}, {zero})));
  }
  EmitOnBytes(graph, node, def);
  for (int i = 0; i < def.output_size(); ++i) {
    OperatorDef decode = decoder->def();
    decode.set_input(0, def.output(i));
    decode.set_output(0, node.output(i));
    graph.Emit(std::move(decode), decoder->sources());
  }
  return true;
}

bool AveragesImages(const Graph& graph, const Node& mean) {
  const int rank = graph.type(mean.input(0)).rank.value_or(0);
  if (mean.input_count() > 1 || !IsImageRank(rank) || KeepsFloat32(graph, mean)) return false;
  std::multiset<int64_t> axes;
  for (const int64_t axis : mean.Arg<Integers>("axes")) axes.insert(axis < 0 ? axis + rank : axis);
  return axes == (rank == kImageRank ? std::multiset<int64_t>{2, 3} : std::multiset<int64_t>{2});
}

bool QuantizeAverage(Graph& graph, const Node& average, const Node& quantize) {
  const std::optional<QuantizedBytes> x = BeforeDequantizing(graph, average.input(0));
  const bool is_pool = average.Is<AveragePool>();
  if (!x || !(is_pool ? CanPoolBytes(graph, average) : AveragesImages(graph, average)))
    return false;
  OperatorDef def = is_pool ? Retyped(average, QuantizedAveragePool::kName)
                            : MakeOperator(QuantizedAveragePool::kName, {""}, {""});
  def.set_input(0, x->bytes);
  def.set_output(0, quantize.output());
  QuantizationArgs::Set(def, QuantizationArgs::kX, x->quantization);
  QuantizationArgs::Set(def, QuantizationArgs::kY, quantize.As<QuantizeTensor>()->y.value());
  if (is_pool) {
    EmitPool(graph, average, std::move(def), SourcesOf({&average, &quantize}));
    return true;
  }
  for (const char* flag : {"global_pooling", "reduction"})
    internal::ResetArgument(def, flag).set_i(1);
  const bool keeps_axes = average.Arg<bool>("keepdims");
  if (!keeps_axes) def.set_output(0, graph.NewValue(quantize.output()));
  EmitWithChannelsLast(graph, def, graph.type(average.input(0)).rank.value(),
                       SourcesOf({&average, &quantize}));
  if (!keeps_axes) graph.Emit(MakeOperator("Flatten", {def.output(0)}, {quantize.output()}));
  return true;
}

// Each piece is quantised by itself, which its writer or a table may then do for nothing.
bool QuantizePieces(Graph& graph, const Node& concat, const Node& quantize) {
  OperatorDef def = concat.def();
  for (std::string& piece : *def.mutable_input()) {
    OperatorDef own = quantize.def();
    own.set_input(0, piece);
    piece = graph.NewValue(piece + "/uint8");
    own.set_output(0, piece);
    graph.Emit(std::move(own), quantize.sources());
  }
  def.set_output(0, quantize.output());
  graph.Emit(std::move(def), concat.sources());
  return true;
}

}  // namespace

void DequantizeLate(Graph& graph) {
  graph.Rewrite([&](const Node& node) {
    if (node.Is("QuantizeLinear")) return LowerQuantizeLinear(graph, node);
    if (node.Is("DequantizeLinear")) return LowerDequantizeLinear(graph, node);
    return node.Is("Cast") ? DropCastsAround(graph, node) : MoveBeforeDecoder(graph, node);
  });
}

void QuantizeEarly(Graph& graph) {
  const auto suits = [](const Node& node) {
    return node.Is<AveragePool>() || node.Is("ReduceMean") || node.Is("Concat");
  };
  const Node* writer = nullptr;
  Rewrite(graph, Op<QuantizeTensor>(NodePattern(suits, {}).As(writer)), [&](const Node& quantize) {
    return (writer->Is("Concat") ? QuantizePieces : QuantizeAverage)(graph, *writer, quantize);
  });
}

}  // namespace doppio::ops
