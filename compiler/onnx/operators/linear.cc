#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations LinearTranslations() { return {}; }

}  // namespace doppio::onnx
