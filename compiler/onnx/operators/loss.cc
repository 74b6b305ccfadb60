// The losses of classification.
#include "doppio/compiler/onnx/operators/softmax.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

// The classes lie along axis 1 of `log_probabilities`. The node's other inputs are the labels and
// the classes' weights.
Expression NegativeLogLikelihood(Node& node, const Expression& log_probabilities) {
  const auto reduction = node.Attribute<std::string>("reduction", "mean");
  Require(reduction == "none" || reduction == "sum" || reduction == "mean",
          "the attribute reduction must be none, sum or mean");
  Expression labels = Expression::Input(node, 1);
  std::optional<Expression> ignored;
  if (const auto index = node.FindAttribute<int64_t>("ignore_index")) {
    ignored = labels.Cast(DType::kInt64).Equals(node.Constant(Tensor::Of<int64_t>({}, {*index})));
    labels = ignored->Select(0, labels);
  }
  const auto counted = [&](const Expression& x) { return ignored ? ignored->Select(0, x) : x; };

  const Value column = labels.Emit("ExpandDims", {{"dims", Integers{1}}});
  const Value picked = node.Emit("GatherElements", {log_probabilities, column}, {{"axis", 1}});
  Expression losses = -Expression(node, picked).ShapedLike(labels);
  Value weights = node.optional_input(2);
  if (weights) {
    weights = node.Emit("Gather", {weights, labels});
    losses = losses * weights;
  }
  losses = counted(losses);
  if (reduction == "none") return losses;

  const auto total = [](const Expression& x) {
    return x.Reduce("ReduceSum", {}, /*keepdims=*/false);
  };
  if (reduction == "sum") return total(losses);
  return total(losses) / total(counted({node, weights ? weights : labels.Ones(losses.dtype)}));
}

Values TranslateNegativeLogLikelihoodLoss(Node& node) {
  return {NegativeLogLikelihood(node, Expression::Input(node, 0))};
}

Values TranslateSoftmaxCrossEntropyLoss(Node& node) {
  const Expression log_probabilities = LogSoftmaxAlong(Expression::Input(node, 0), 1);
  return {NegativeLogLikelihood(node, log_probabilities), log_probabilities};
}

}  // namespace

Translations LossTranslations() {
  return {
      {"NegativeLogLikelihoodLoss", TranslateNegativeLogLikelihoodLoss},
      {"SoftmaxCrossEntropyLoss", TranslateSoftmaxCrossEntropyLoss},
  };
}

}  // namespace doppio::onnx
