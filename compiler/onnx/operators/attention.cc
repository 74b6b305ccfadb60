#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations AttentionTranslations() { return {}; }

}  // namespace doppio::onnx
