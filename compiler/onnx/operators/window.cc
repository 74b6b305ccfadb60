#include "doppio/compiler/onnx/operators/table.h"

namespace doppio::onnx {

Translations WindowTranslations() { return {}; }

}  // namespace doppio::onnx
