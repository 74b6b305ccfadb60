// Internal: parses an ONNX file and translates it. A registry says what the operators take.
#pragma once

#include "doppio/compiler/onnx/model.h"
#include "doppio/runtime/op/registry.h"

namespace doppio::onnx {

OnnxModel ReadModel(const std::string& path, const internal::Registry& registry);
OnnxModel ParseModel(std::string_view bytes, const internal::Registry& registry);

}  // namespace doppio::onnx
