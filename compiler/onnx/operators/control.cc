#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations ControlTranslations() { return {}; }

}  // namespace doppio::onnx
