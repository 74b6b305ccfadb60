#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations MovementTranslations() { return {}; }

}  // namespace doppio::onnx
