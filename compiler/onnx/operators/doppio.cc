// The domain "doppio", to which doppio.torch exports. A node stands for our operator of its name,
// with the same inputs and arguments.
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

template <class T>
void PassAttribute(Node& node, std::string_view name, Args& args) {
  if (const std::optional<T> value = node.FindAttribute<T>(name)) args.push_back({name, *value});
}

// Emit refuses an attribute that is meant for another of these operators.
Values OwnOperator(Node& node) {
  Require(node.opset() == 1, "the domain doppio has version {}, but only 1 is known", node.opset());
  Args args;
  for (const char* name : {"axis", "n_iter", "causal"}) PassAttribute<int64_t>(node, name, args);
  for (const char* name : {"alpha", "budget", "scale"}) PassAttribute<float>(node, name, args);
  return {node.Emit(node.type(), node.inputs(), args)};
}

}  // namespace

Translations DoppioTranslations() {
  return {{"doppio::Attention", OwnOperator},     {"doppio::BudgetBisect", OwnOperator},
          {"doppio::Entmax15", OwnOperator},      {"doppio::EntmaxBisect", OwnOperator},
          {"doppio::NormmaxBisect", OwnOperator}, {"doppio::Sparsemax", OwnOperator}};
}

}  // namespace doppio::onnx
