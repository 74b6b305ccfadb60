// Fourier transforms.
#include "doppio/compiler/onnx/operators/forward_attribute.h"
#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {
namespace {

Values Dft(Node& node) {
  Args args;
  for (const char* name : {"inverse", "onesided"}) ForwardAttribute<int64_t>(node, name, args);
  Value axis = node.optional_input(2);
  if (!axis) axis = node.List({node.opset() < 20 ? node.Attribute<int64_t>("axis", 1) : -2});
  return {node.Emit("DFT", {node.input(0), axis, node.optional_input(1)}, args)};
}

Values Stft(Node& node) {
  Args args;
  ForwardAttribute<int64_t>(node, "onesided", args);
  Value window = node.optional_input(2);
  if (!window) window = node.Constant(Tensor(DType::kFloat32, {0}));
  return {node.Emit("STFT", {node.input(0), node.input(1), window, node.optional_input(3)}, args)};
}

}  // namespace

Translations SignalTranslations() { return {{"DFT", Dft}, {"STFT", Stft}}; }

}  // namespace doppio::onnx
