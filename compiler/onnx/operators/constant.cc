// Constant and Identity, which need no operator.
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

template <class T>
Value ScalarAttribute(Node& node, std::string_view name) {
  const std::optional<T> value = node.FindAttribute<T>(name);
  return value ? node.Constant(Tensor::Of<T>({}, {*value})) : Value();
}

template <class T>
Value ListAttribute(Node& node, std::string_view name) {
  const auto list = node.FindAttribute<std::vector<T>>(name);
  return list ? node.Constant(Tensor::Of({std::ssize(*list)}, *list)) : Value();
}

Values Constant(Node& node) {
  Values given = {node.TensorAttribute("value"),
                  node.TensorAttribute("sparse_value"),
                  ScalarAttribute<float>(node, "value_float"),
                  ScalarAttribute<int64_t>(node, "value_int"),
                  ScalarAttribute<std::string>(node, "value_string"),
                  ListAttribute<float>(node, "value_floats"),
                  ListAttribute<int64_t>(node, "value_ints"),
                  ListAttribute<std::string>(node, "value_strings")};
  std::erase_if(given, [](const Value& value) { return !value; });
  Require(given.size() == 1, "it must have one value, but has {}", given.size());
  return given;
}

Values Identity(Node& node) { return {node.input(0)}; }

}  // namespace

Translations ConstantTranslations() { return {{"Constant", Constant}, {"Identity", Identity}}; }

}  // namespace doppio::onnx
