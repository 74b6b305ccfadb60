// The operators of ONNX Runtime's own domain that its optimiser leaves in transformers. Each is
// taken apart again, since our passes fuse the parts.
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

constexpr float kContribEpsilon = 1e-12F;

Value PlusOptional(Node& node, const Value& x, const Value& term) {
  return term ? node.Emit("Add", {x, term}) : x;
}

Value NormalizeLastAxis(Node& node, const Value& x, const Value& scale, const Value& bias) {
  Args args = {{"axis", -1}, {"epsilon", node.Attribute<float>("epsilon", kContribEpsilon)}};
  if (!bias) return node.Emit("Mul", {node.Emit("LayerNorm", {x}, args), scale});
  args.push_back({"elementwise_affine", 1});
  return node.Emit("LayerNorm", {x, scale, bias}, args);
}

// The bias comes first, since it belongs to the product that has made the input.
Value SumWithSkip(Node& node, const Value& bias) {
  return node.Emit("Add", {PlusOptional(node, node.input(0), bias), node.input(1)});
}

// Outputs 1 and 2 of these two are statistics for training.
Values SkipLayerNormalization(Node& node) {
  const Value sum = SumWithSkip(node, node.optional_input(4));
  return {NormalizeLastAxis(node, sum, node.input(2), node.optional_input(3)), {}, {}, sum};
}

Values SkipSimplifiedLayerNormalization(Node& node) {
  const Value sum = SumWithSkip(node, node.optional_input(3));
  const Args args = {{"axis", -1}, {"eps", node.Attribute<float>("epsilon", kContribEpsilon)}};
  return {node.Emit("RMSNorm", {sum, node.input(2)}, args), {}, {}, sum};
}

Values SimplifiedLayerNormalization(Node& node) {
  return FindTranslation("RMSNormalization")(node);
}

// The number of tokens in each row, or zeros if there is no mask.
Value MaskIndex(Node& node, const Value& ids, const Value& mask) {
  const Value ones = mask ? node.Emit("EQ", {mask, node.Scalar(1, mask.dtype)}, {}, DType::kBool)
                          : node.Emit("NE", {ids, ids}, {}, DType::kBool);
  return node.Emit("ReduceSum", {node.Cast(ones, DType::kInt32)},
                   {{"axes", Integers{1}}, {"keepdims", 0}});
}

Value PositionEmbeddings(Node& node, const Value& ids, const Value& table, const Value& positions) {
  if (positions) return node.Emit("Gather", {table, positions});
  const Value length = node.Emit("Shape", {ids}, {{"axes", Integers{1}}}, DType::kInt64);
  const Value ends = node.Emit("Concat", {length, node.List({-1})}, {{"axis", 0}});
  return node.Emit("Slice", {table, node.List({0, 0}), ends});
}

Values EmbedLayerNormalization(Node& node) {
  node.IgnoreAttribute("mask_index_type");  // It only says whether output 1 is there.
  const Value ids = node.input(0);
  Value sum =
      node.Emit("Add", {node.Emit("Gather", {node.input(2), ids}),
                        PositionEmbeddings(node, ids, node.input(3), node.optional_input(8))});
  if (const Value segments = node.optional_input(1))
    sum = node.Emit("Add", {sum, node.Emit("Gather", {node.input(4), segments})});
  return {NormalizeLastAxis(node, sum, node.input(5), node.input(6)),
          node.has_output(1) ? MaskIndex(node, ids, node.optional_input(7)) : Value(), sum};
}

template <bool kFast>
Values BiasGelu(Node& node) {
  const Value x = PlusOptional(node, node.input(0), node.optional_input(1));
  return {node.Emit("Gelu", {x}, {{"fast_gelu", kFast ? 1 : 0}})};
}

Values QuickGelu(Node& node) {
  const Value x = node.input(0);
  const auto alpha = node.Attribute<float>("alpha", 1.702F);
  const Value scaled = alpha == 1 ? x : node.Emit("Mul", {x, node.Scalar(alpha, x.dtype)});
  return {node.Emit("Mul", {x, node.Emit("Sigmoid", {scaled})})};
}

Values FusedMatMul(Node& node) {
  for (const char* name : {"transBatchA", "transBatchB"})
    Require(!node.Flag(name), "the attribute {} is not supported", name);
  const Value product = node.Emit("BatchMatMul", {node.input(0), node.input(1)},
                                  {{"broadcast", 1},
                                   {"scalar_dot", 1},
                                   {"trans_a", node.Flag("transA") ? 1 : 0},
                                   {"trans_b", node.Flag("transB") ? 1 : 0}});
  const auto alpha = node.Attribute<float>("alpha", 1);
  return {alpha == 1 ? product : node.Emit("Scale", {product}, {{"scale", alpha}})};
}

}  // namespace

Translations MicrosoftTranslations() {
  return {{"SimplifiedLayerNormalization", SimplifiedLayerNormalization},  // In ONNX's own domain.
          {"com.microsoft::BiasGelu", BiasGelu<false>},
          {"com.microsoft::EmbedLayerNormalization", EmbedLayerNormalization},
          {"com.microsoft::FastGelu", BiasGelu<true>},
          {"com.microsoft::FusedMatMul", FusedMatMul},
          {"com.microsoft::Gelu", BiasGelu<false>},
          {"com.microsoft::QuickGelu", QuickGelu},
          {"com.microsoft::SkipLayerNormalization", SkipLayerNormalization},
          {"com.microsoft::SkipSimplifiedLayerNormalization", SkipSimplifiedLayerNormalization}};
}

}  // namespace doppio::onnx
