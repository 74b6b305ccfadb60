// Internal: the translations of ONNX's operators. Each file of this folder has a group of them.
#pragma once

#include <map>

#include "doppio/compiler/onnx/node.h"

namespace doppio::onnx {

using Translations = std::map<std::string_view, Translation>;

}  // namespace doppio::onnx
