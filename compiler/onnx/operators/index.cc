#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations IndexTranslations() { return {}; }

}  // namespace doppio::onnx
