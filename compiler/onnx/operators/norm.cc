// Softmax and its siblings, and the normalisations of images and vectors.
#include "doppio/compiler/onnx/operators/softmax.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// The last axis is a row by either of our rules.
Args RowsAlongAxis(int64_t axis) {
  if (axis == -1) return {{"axis", axis}};
  return {{"axis", axis}, {"single_axis", 1}};
}

Expression HardmaxAlong(const Expression& x, int64_t axis) {
  const Expression positions =
      x.Ones(DType::kInt64).Emit("CumSum", {{"axis", axis}, {"exclusive", 1}});
  return positions.Equals(x.Emit("ArgMax", {{"axis", axis}}, DType::kInt64)).Cast(x.dtype);
}

// Before opset 13, the axes from `axis` on form one row together.
template <Expression kAlong(const Expression&, int64_t)>
Values MapEachRow(Node& node) {
  const Expression x = Expression::Input(node, 0);
  if (node.opset() >= 13) return {kAlong(x, node.Attribute<int64_t>("axis", -1))};
  const auto axis = node.Attribute<int64_t>("axis", 1);
  if (x.is_float32() && node.type() != "Hardmax") return {x.Emit(node.type(), {{"axis", axis}})};
  return {kAlong(x.Emit("Flatten", {{"axis", axis}}), -1).ShapedLike(x)};
}

Arg EpsilonOfNorm(Node& node) { return {"epsilon", node.Attribute<float>("epsilon", 1e-5F)}; }

Values TranslateBatchNormalization(Node& node) {
  const Expression x = Expression::Input(node, 0);
  const auto momentum = node.Attribute<float>("momentum", 0.9F);
  const auto normalize = [&](const Value& input, const Value& mean, const Value& variance) {
    return Expression(node,
                      node.Emit("SpatialBN", {input, node.input(1), node.input(2), mean, variance},
                                {{"is_test", 1}, EpsilonOfNorm(node)}));
  };
  const Expression mean = Expression::Input(node, 3);
  const Expression variance = Expression::Input(node, 4);
  // With spatial=0, each element of a sample is a channel.
  if (!node.Flag("spatial", true))
    return {normalize(x.Emit("Flatten"), mean, variance).ShapedLike(x)};
  if (!node.Flag("training_mode")) return {normalize(x, mean, variance)};

  // SpatialBN's own training would unbias the running variance.
  const Expression planes = x.Emit("Reshape", {{"shape", Integers{0, 0, -1}}});
  const Expression batch_mean = planes.Reduce("ReduceMean", {0, 2});
  const Expression centered = planes - batch_mean;
  const Expression batch_variance = (centered * centered).Reduce("ReduceMean", {0, 2});
  const auto moved = [&](const Expression& old, const Expression& batch) {
    return old * momentum + batch.ShapedLike(old) * (1 - momentum);
  };
  return {normalize(x, batch_mean, batch_variance), moved(mean, batch_mean),
          moved(variance, batch_variance)};
}

Values TranslateInstanceNormalization(Node& node) {
  return {node.Emit("InstanceNorm", {node.input(0), node.input(1), node.input(2)},
                    {EpsilonOfNorm(node)})};
}

// Before opset 21 each group has one scale and bias, and not each channel.
Values TranslateGroupNormalization(Node& node) {
  const DType stash = ElementType(node.Attribute<int64_t>("stash_type", 1));
  Require(Stored(stash) == DType::kFloat32, "it cannot compute in {}", stash);
  const auto groups = node.Attribute<int64_t>("num_groups");
  Require(groups > 0, "num_groups is {}, but must be positive", groups);
  const Expression x = Expression::Input(node, 0);
  if (node.opset() >= 21) {
    return {node.Emit("GroupNorm", {x, node.input(1), node.input(2)},
                      {{"group", groups}, EpsilonOfNorm(node)})};
  }
  const Value grouped = x.Emit("Reshape", {{"shape", Integers{0, groups, -1}}});
  const Value y =
      node.Emit("InstanceNorm", {grouped, node.input(1), node.input(2)}, {EpsilonOfNorm(node)});
  return {Expression(node, y).ShapedLike(x)};
}

// A vector of zeros is divided by infinity, and stays as it is. Normalize would instead leave all
// vectors under 1e-12 too short.
Values TranslateLpNormalization(Node& node) {
  const Expression x = Expression::Input(node, 0);
  const Integers axes = {node.Attribute<int64_t>("axis", -1)};
  const auto p = node.Attribute<int64_t>("p", 2);
  Require(p == 1 || p == 2, "p is {}, but must be 1 or 2", p);
  const Expression norm = x.is_float32() ? x.Reduce(p == 1 ? "ReduceL1" : "ReduceL2", axes)
                          : p == 1       ? x.Abs().Reduce("ReduceSum", axes)
                                         : (x * x).Reduce("ReduceSum", axes).Apply("Sqrt");
  return {x / norm.Equals(0).Select(std::numeric_limits<double>::infinity(), norm)};
}

Values TranslateMeanVarianceNormalization(Node& node) {
  const Expression x = Expression::Input(node, 0);
  const auto axes = node.Attribute<Integers>("axes", {0, 2, 3});
  const Expression centered = x - x.Reduce("ReduceMean", axes);
  const Expression deviation = (centered * centered).Reduce("ReduceMean", axes).Apply("Sqrt");
  return {centered / (deviation + node.Attribute<float>("epsilon", 1e-9F))};
}

Values TranslateLrn(Node& node) {
  const auto size = node.Attribute<int64_t>("size");
  Require(size % 2 == 1, "size is {}, but must be positive and odd", size);
  return {node.Emit("LRN", {node.input(0)},
                    {{"size", size},
                     {"alpha", node.Attribute<float>("alpha", 1e-4F)},
                     {"beta", node.Attribute<float>("beta", 0.75F)},
                     {"bias", node.Attribute<float>("bias", 1)}})};
}

}  // namespace

Expression SoftmaxAlong(const Expression& x, int64_t axis) {
  if (x.is_float32()) return x.Emit("Softmax", RowsAlongAxis(axis));
  const Expression powers = (x - x.Reduce("ReduceMax", {axis})).Apply("Exp");
  return powers / powers.Reduce("ReduceSum", {axis});
}

Expression LogSoftmaxAlong(const Expression& x, int64_t axis) {
  if (x.is_float32()) return x.Emit("LogSoftmax", RowsAlongAxis(axis));
  const Expression shifted = x - x.Reduce("ReduceMax", {axis});
  return shifted - shifted.Apply("Exp").Reduce("ReduceSum", {axis}).Apply("Log");
}

Translations NormTranslations() {
  return {
      {"BatchNormalization", TranslateBatchNormalization},
      {"GroupNormalization", TranslateGroupNormalization},
      {"Hardmax", MapEachRow<HardmaxAlong>},
      {"InstanceNormalization", TranslateInstanceNormalization},
      {"LRN", TranslateLrn},
      {"LogSoftmax", MapEachRow<LogSoftmaxAlong>},
      {"LpNormalization", TranslateLpNormalization},
      {"MeanVarianceNormalization", TranslateMeanVarianceNormalization},
      {"Softmax", MapEachRow<SoftmaxAlong>},
  };
}

}  // namespace doppio::onnx
